#include "runtime/executor.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "runtime/float_mode.h"
#include "runtime/message.h"
#include "runtime/random_bits.h"
#include "runtime/stop.h"

namespace tenfold::runtime {
namespace {

/// The threads that a launch can keep busy. Each must get a few times as much work as it costs to involve it.
int useful_threads(const abi::Launch& launch, int available) {
  // One core, with its data in cache.
  constexpr int64_t flops_per_nanosecond = 64, bytes_per_nanosecond = 32;
  constexpr int64_t least_nanoseconds = 1500;
  const int64_t nanoseconds = launch.flops / flops_per_nanosecond + launch.bytes / bytes_per_nanosecond;
  return static_cast<int>(std::clamp<int64_t>(std::min(nanoseconds / least_nanoseconds, launch.tasks), 1, available));
}

}  // namespace

template <class Body>
auto Executor::guarded(abi::Call* call, Body body) {
  auto& self = *static_cast<Executor*>(call);
  try {
    return body(self);
  } catch (...) {
    if (!self.failed_.exchange(true)) self.failure_ = std::current_exception();
    return decltype(body(self))();
  }
}

constinit const abi::Host Executor::host_table = {
    .launch = [](abi::Call* call, const abi::Launch* launch) -> int64_t {
      guarded(call, [&](Executor& self) {
        self.before(*launch);
        self.launch(*launch);
      });
      return static_cast<Executor*>(call)->failed_.load();
    },
    .allocate = [](abi::Call* call, int64_t bytes) -> void* {
      return guarded(call, [&](Executor& self) { return self.allocate(self.allocations_++, bytes); });
    },
    .allocate_output = [](abi::Call* call, int64_t output, const int64_t* shape) -> void* {
      return guarded(call, [&](Executor& self) { return self.allocate_output(output, shape); });
    },
    .fail = [](abi::Call* call, const char* message, const int64_t* values) -> void {
      // A kernel may report each of a million bad indices.
      if (static_cast<Executor*>(call)->failed_.load()) return;
      guarded(call, [&](Executor&) { throw InvalidInput(fill_in(message, values)); });
    },
    .grow = [](abi::Call* call, int64_t block, int64_t bytes) -> void* {
      return guarded(call, [&](Executor& self) { return self.grow(block, bytes); });
    },
    .random_bits = [](abi::Call* call) -> int64_t {
      return guarded(call, [](Executor&) { return runtime::random_bits(); });
    },
    .read = [](abi::Call* call, const void* element, int64_t bytes) -> const void* {
      return guarded(call, [&](Executor& self) { return self.read(element, bytes); });
    },
};

Executor::Executor(const Signature& signature, abi::Entry entry, const std::byte* constants, int threads)
    : abi::Call{&host_table, constants, nullptr, 1},
      signature_(signature),
      entry_(entry),
      binder_(signature.inputs, constants),
      thread_limit_(threads),
      team_(threads) {
  abi::Call::threads = team_.size();
}

void Executor::run(std::span<const tenfold_input> given, tenfold_output* outputs, tenfold_step_cost* costs) {
  const std::span results(outputs, signature_.outputs.size());
  for (tenfold_output& output : results) output.data = nullptr;
  if (costs != nullptr) std::fill_n(costs, signature_.steps.size(), tenfold_step_cost{});
  if (cache_ == nullptr && !signature_.cache.empty())
    refuse<InvalidInput>("the model was compiled with kv_cache, so it runs only through a cache; make one of it");
  inputs = binder_.bind(given);
  if (cache_ != nullptr) inputs = cache_->begin_step({inputs, signature_.inputs.size()});
  outputs_ = outputs;
  costs_ = costs;
  allocations_ = 0;
  last_step_ = -1;

  const DefaultFloatMode float_mode;
  try {
    enter();
  } catch (...) {
    for (tenfold_output& output : results) {
      if (output.buffer == nullptr) recycle(output.data);
      output.data = nullptr;
    }
    throw;
  }
}

void Executor::step(KvCache& cache, std::span<const tenfold_input> given, tenfold_output* outputs,
                    tenfold_step_cost* costs) {
  const auto forget = [this](KvCache*) { cache_ = nullptr; };
  const std::unique_ptr<KvCache, decltype(forget)> in_use(cache_ = &cache, forget);
  try {
    run(given, outputs, costs);
  } catch (...) {
    cache.roll_back();
    throw;
  }
  cache.commit();
}

void Executor::trim() {
  for (Workspace& block : workspace_) block.trim();
  for (Workspace& block : growing_) block.trim();
  scratch_.trim();
  binder_.trim();
}

void Executor::enter() {
  entry_(this);
  if (!failed_) return;
  failed_ = false;
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Executor::before(const abi::Launch& launch) {
  // Only a loop comes back to a step.
  if (launch.step <= std::exchange(last_step_, launch.step)) poll_stop_check();
  if (cache_ != nullptr) cache_->save_announced_rows();
}

void Executor::launch(const abi::Launch& launch) {
  if (launch.tasks <= 0) return;
  if (!is_profiling()) return dispatch(launch);

  const auto start = std::chrono::steady_clock::now();
  dispatch(launch);
  count(launch, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

void Executor::count(const abi::Launch& launch, double seconds) {
  tenfold_step_cost& cost = costs_[launch.step];
  cost.seconds += seconds;
  cost.flops += launch.flops;
  cost.bytes += launch.bytes;
}

void Executor::dispatch(const abi::Launch& launch) {
  // Whole pages, since hardware prefetches within a page and would take lines from the next thread.
  constexpr int64_t page = 4096;
  const int64_t pages = launch.scratch_bytes / page + 1;
  if (scratch_.data() == nullptr) scratch_stride_ = 0;
  scratch_.reserve(dense_bytes(DType::UInt8, std::array{int64_t{team_.size()}, pages, page}));
  scratch_stride_ = std::max<size_t>(scratch_stride_, pages * page);

  const int threads = useful_threads(launch, team_.size());
  if (threads == 1) return launch.kernel(this, launch.arguments, 0, launch.tasks, scratch_.data());

  struct Work {
    abi::Kernel kernel;
    abi::Call* call;
    const int64_t* arguments;
    std::byte* scratch;
    size_t stride;
  };
  alignas(abi::alignment) Work work{launch.kernel, this, launch.arguments, scratch_.data(), scratch_stride_};
  const auto body = [](void* context, int64_t begin, int64_t end, int thread) {
    const auto& [kernel, call, arguments, scratch, stride] = *static_cast<const Work*>(context);
    kernel(call, arguments, begin, end, scratch + thread * stride);
  };
  team_.run(launch.tasks, threads, body, &work);
}

void* Executor::allocate(size_t number, int64_t bytes) {
  if (number == workspace_.size()) workspace_.emplace_back();
  return workspace_[number].reserve(bytes);
}

void* Executor::grow(size_t block, size_t bytes) {
  if (block >= growing_.size()) growing_.resize(block + 1);
  return growing_[block].extend(bytes);
}

void* Executor::allocate_output(int64_t position, const int64_t* shape) {
  const int64_t own = std::ssize(signature_.outputs);
  if (position >= own) return cache_->output(position - own, shape);
  tenfold_output& output = outputs_[position];
  prepare_output(signature_.outputs[position], shape, output);
  return output.data = output.buffer != nullptr ? output.buffer : acquire(output.bytes);
}

}  // namespace tenfold::runtime
