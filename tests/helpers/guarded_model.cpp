#include "helpers/guarded_model.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "codegen/llvm/backend.h"
#include "driver/compilation.h"
#include "runtime/code.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// Stands in for the runtime during one call.
struct GuardedCall : abi::Call {
  /// Lies against one of its guards, as nearly as `alignment` allows.
  std::shared_ptr<std::byte> allocate(size_t bytes, size_t alignment) {
    const size_t page = getpagesize(), guard = 16 * page;
    const size_t usable = (bytes + page - 1) / page * page, size = usable + 2 * guard;
    auto* start = static_cast<std::byte*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(start + guard, usable, PROT_READ | PROT_WRITE);
    std::memset(start + guard, 0xff, usable);
    std::byte* data = start + guard + (at_end ? (usable - bytes) / alignment * alignment : 0);
    return buffers.emplace_back(data, [=](std::byte*) { munmap(start, size); });
  }

  const void* copy(const std::byte* data, size_t bytes, size_t alignment) {
    return std::copy_n(data, bytes, allocate(bytes, alignment).get()) - bytes;
  }

  bool at_end;
  const Signature& signature;
  std::vector<std::shared_ptr<std::byte>> buffers;
  std::vector<HostArray> outputs;
  std::string failure;
  std::map<int64_t, std::pair<std::byte*, int64_t>> growing;
};

GuardedCall& state(abi::Call* call) { return *static_cast<GuardedCall*>(call); }

constexpr abi::Host guarded_host = {
    .launch = [](abi::Call* call, const abi::Launch* launch) -> int64_t {
      if (launch->tasks <= 0) return 0;
      const auto scratch = state(call).allocate(launch->scratch_bytes, abi::alignment);
      state(call).buffers.pop_back();
      for (int64_t task = launch->tasks; task-- > 0;)
        launch->kernel(call, launch->arguments, task, task + 1, scratch.get());
      return state(call).failure.empty() ? 0 : 1;
    },
    .allocate = [](abi::Call* call, int64_t bytes) -> void* {
      return state(call).allocate(bytes, abi::alignment).get();
    },
    .allocate_output = [](abi::Call* call, int64_t number, const int64_t* shape) -> void* {
      const TensorSpec& spec = state(call).signature.outputs[number];
      HostArray& output = state(call).outputs[number] = {spec.dtype, {shape, shape + spec.shape.size()}, nullptr};
      const auto data = state(call).allocate(output.bytes(), 1);
      output.data = data;
      return data.get();
    },
    .fail = [](abi::Call* call, const char* message, const int64_t*) { state(call).failure = message; },
    .grow = [](abi::Call* call, int64_t block, int64_t bytes) -> void* {
      auto& [data, size] = state(call).growing[block];
      std::byte* moved = state(call).allocate(bytes, abi::alignment).get();
      std::copy_n(data, std::min(std::exchange(size, bytes), bytes), moved);
      return data = moved;
    },
};

}  // namespace

struct GuardedModel::Compiled {
  Signature signature;
  std::vector<std::byte> weights;
  std::unique_ptr<runtime::Code> code;
};

GuardedModel::GuardedModel(const Graph& graph, const CompileOptions& options) {
  Progress progress(options);
  Compilation c(graph, options, options.target, progress);
  for (const Pass& pass : passes()) {
    if (pass.name != "plan-memory") pass.run(c);
  }
  std::vector<std::byte> weights(c.lowered->weight_bytes);
  c.write_weights(weights);
  try {
    compiled_ = std::make_shared<Compiled>(Compiled{
        c.lowered->signature, weights, std::make_unique<runtime::Code>(native::compile(c.lowered->program, c.target))});
  } catch (const InternalError& error) {
    fail<InternalError>("{}\n{}{}", error.what(), to_string(*c.schedule), c.text());
  }
}

std::vector<HostArray> GuardedModel::run(const Feed& feed) const {
  std::vector<HostArray> outputs;
  for (const bool at_end : {false, true}) {
    GuardedCall call{{&guarded_host, nullptr, nullptr}, at_end, compiled_->signature};
    call.outputs.resize(call.signature.outputs.size());
    call.weights = call.copy(compiled_->weights.data(), compiled_->weights.size(), abi::alignment);
    const auto inputs = mapped(call.signature.inputs, [&](const TensorSpec& spec) {
      const HostArray& array = feed.at(spec.name);
      return abi::Input{call.copy(array.data.get(), array.bytes(), 1), array.shape.data()};
    });
    call.inputs = inputs.data();
    compiled_->code->entry()(&call);
    if (!call.failure.empty()) throw InvalidInput(call.failure);
    outputs = call.outputs;
  }
  return outputs;
}

}  // namespace tenfold
