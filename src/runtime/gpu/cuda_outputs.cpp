#include "runtime/gpu/cuda_outputs.h"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "runtime/memory.h"
#include "runtime/message.h"

namespace tenfold::runtime::cuda {
namespace {

constexpr size_t max_kept = 256;
constexpr size_t max_kept_bytes = size_t{2} << 30;

struct Output {
  Address memory;
  size_t capacity;
  const Context* context;
  Handle stream;
  bool is_reusable;
};

struct Outputs {
  /// Never destroyed, because outputs may be released while the process exits.
  static Outputs& instance() {
    static Outputs& outputs = *new Outputs;
    return outputs;
  }

  /// Frees the oldest, until at most that many are kept and they are not too large. Freeing waits for the device, so it
  /// unlocks first.
  void trim(size_t count, std::unique_lock<std::mutex> lock) {
    std::list<Output> oldest;
    while (kept.size() > count || kept_bytes > max_kept_bytes) {
      kept_bytes -= kept.back().capacity;
      oldest.splice(oldest.end(), kept, std::prev(kept.end()));
    }
    lock.unlock();
    for (const Output& output : oldest) output.context->free(output.memory);
  }

  std::mutex mutex;
  std::map<void*, Output> live;
  std::list<Output> kept;  ///< The newest first.
  size_t kept_bytes = 0;
};

/// The legacy default stream has two names.
Handle named_once(Handle stream) { return reinterpret_cast<uintptr_t>(stream) == legacy_stream ? nullptr : stream; }

}  // namespace

Address allocate(const Context& context, size_t bytes) {
  const Current current(context);
  Address memory = 0;
  int status = api().allocate.status(&memory, bytes);
  if (status == out_of_memory) {
    Outputs& all = Outputs::instance();
    all.trim(0, std::unique_lock(all.mutex));
    status = api().allocate.status(&memory, bytes);
  }
  if (status == out_of_memory) refuse<Unsupported>("the GPU is out of memory: cannot allocate ", bytes, " bytes");
  if (status != 0) fail(api().allocate.symbol.name, status);
  return memory;
}

void* acquire_output(const Context& context, Handle stream, size_t bytes) {
  // The per-thread stream is a different one in each thread.
  Output output{0, size_class(std::max<size_t>(bytes, 1)), &context, named_once(stream),
                reinterpret_cast<uintptr_t>(stream) != per_thread_stream};
  Outputs& all = Outputs::instance();
  std::unique_lock lock(all.mutex);
  const auto found = std::ranges::find_if(all.kept, [&](const Output& kept) {
    return kept.capacity == output.capacity && kept.context == &context && kept.stream == output.stream;
  });
  if (found != all.kept.end()) {
    output.memory = found->memory;
    all.kept_bytes -= output.capacity;
    all.kept.erase(found);
  } else {
    lock.unlock();
    output.memory = allocate(context, output.capacity);
    lock.lock();
  }
  return all.live.emplace(std::bit_cast<void*>(output.memory), output).first->first;
}

void share_output(void* data, Handle stream) {
  Outputs& all = Outputs::instance();
  const std::lock_guard lock(all.mutex);
  const auto found = all.live.find(data);
  if (found == all.live.end()) refuse<InvalidInput>("that is not an output which the runtime allocated on a GPU");
  Output& output = found->second;
  if (named_once(stream) == output.stream) return;
  output.is_reusable = false;
  output.context->order(output.stream, stream);
}

void release_output(void* data) noexcept {
  Outputs& all = Outputs::instance();
  std::unique_lock lock(all.mutex);
  const auto entry = all.live.extract(data);
  if (entry.empty()) return;
  const Output& output = entry.mapped();
  if (!output.is_reusable) {
    lock.unlock();
    return output.context->free(output.memory);
  }
  all.kept.push_front(output);
  all.kept_bytes += output.capacity;
  all.trim(max_kept, std::move(lock));
}

}  // namespace tenfold::runtime::cuda
