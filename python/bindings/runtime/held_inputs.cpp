#include "bindings/runtime/held_inputs.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <thread>

#include "bindings/gil.h"
#include "runtime/gpu/cuda_api.h"

namespace tenfold::python {
namespace {

namespace cuda = runtime::cuda;

/// What one stream may hold. Two calls are allowed whatever their size, so that the GPU has work while the host waits.
constexpr size_t most_calls = 64, most_bytes = size_t{1} << 30, least_calls = 2;
constexpr std::chrono::milliseconds sweep_interval{100};

struct Call {
  const cuda::Context* context;
  cuda::Owned end;  ///< An event.
  void* stream = nullptr;
  size_t bytes = 0;
  std::vector<DLPackTensor> inputs;

  /// After an error no kernel runs either.
  bool has_ended() const {
    const cuda::Current current(*context);
    return cuda::api().query_event.status(end.get()) != cuda::not_ready;
  }

  void wait() const {
    const Unlocked unlocked;
    const cuda::Current current(*context);
    cuda::api().wait_for_event.status(end.get());
  }
};

/// The GIL guards the lists. Waiting and releasing may let other threads in, so calls leave `running_` before either.
class Holder {
 public:
  void hold(std::span<const DLPackTensor> inputs, const cuda::Context& context, void* stream) {
    if (!std::exchange(has_sweeper_, true)) start_sweeper(context);
    std::list<Call> added = spare_call(context);
    Call& call = added.front();
    const cuda::Current current(context);
    cuda::api().record_event(call.end.get(), stream);
    call.stream = stream;
    call.inputs.assign(inputs.begin(), inputs.end());
    call.bytes = 0;
    for (const DLPackTensor& input : inputs) call.bytes += input.nbytes();

    std::list<Call> earlier = make_room_for(call);
    running_.splice(running_.end(), added);
    is_holding_ = true;
    release(earlier);
  }

 private:
  /// Calls move between lists with their events and vectors, so that a steady loop allocates nothing.
  std::list<Call> spare_call(const cuda::Context& context) {
    std::list<Call> one;
    if (const auto found = std::ranges::find(spare_, &context, &Call::context); found != spare_.end()) {
      one.splice(one.end(), spare_, found);
    } else {
      one.push_back({&context, cuda::make_event(context)});
    }
    return one;
  }

  /// Takes out the calls on its stream that have ended, after waiting for as many as exceed the limits.
  std::list<Call> make_room_for(const Call& next) {
    const auto is_before = [&](const Call& call) { return call.context == next.context && call.stream == next.stream; };
    size_t calls = 1, bytes = next.bytes;
    for (const Call& call : running_) {
      if (!is_before(call)) continue;
      ++calls;
      bytes += call.bytes;
    }
    std::list<Call> ended;
    for (; calls > 1; --calls) {
      const auto oldest = std::ranges::find_if(running_, is_before);
      if (oldest == running_.end()) break;
      const bool is_running = !oldest->has_ended();
      const bool has_room = calls <= least_calls || (calls <= most_calls && bytes <= most_bytes);
      if (is_running && has_room) break;
      bytes -= oldest->bytes;
      ended.splice(ended.end(), running_, oldest);
      if (is_running) ended.back().wait();
    }
    return ended;
  }

  void release(std::list<Call>& ended) {
    for (Call& call : ended) call.inputs.clear();
    spare_.splice(spare_.end(), ended);
  }

  void sweep() {
    std::list<Call> ended;
    for (auto next = running_.begin(); next != running_.end();) {
      if (const auto call = next++; call->has_ended()) ended.splice(ended.end(), running_, call);
    }
    is_holding_ = !running_.empty();
    release(ended);
  }

  /// For the inputs that no later call releases.
  void start_sweeper(const cuda::Context& context) {
    std::thread([this, &context] {
      // Otherwise a query would spoil a graph that another thread is capturing.
      const cuda::Current current(context);
      int mode = cuda::capture_mode_relaxed;
      cuda::api().exchange_capture_mode.status(&mode);
      while (true) {
        std::this_thread::sleep_for(sweep_interval);
        const std::lock_guard lock(sweeper_mutex_);
        if (is_exiting_) return;
        if (!is_holding_) continue;
        const Locked locked;
        sweep();
      }
    }).detach();
    const auto at_exit = [this, process = getpid()] {
      if (getpid() == process) finish();
    };
    nb::module_::import_("atexit").attr("register")(nb::cpp_function(at_exit));
  }

  /// Stops the sweeper and releases everything, while Python still works.
  void finish() {
    {
      const Unlocked unlocked;
      const std::lock_guard lock(sweeper_mutex_);
      is_exiting_ = true;
    }
    std::list<Call> all = std::exchange(running_, {});
    for (const Call& call : all) call.wait();
    release(all);
  }

  std::list<Call> running_, spare_;  ///< The oldest first.
  std::atomic<bool> is_holding_ = false;
  bool has_sweeper_ = false;
  std::mutex sweeper_mutex_;  ///< Taken before the GIL.
  bool is_exiting_ = false;
};

}  // namespace

void hold_inputs(std::span<const DLPackTensor> inputs, int device, void* stream) {
  static Holder& holder = *new Holder;  // Its thread may outlast the process's destructors.
  if (!inputs.empty()) holder.hold(inputs, cuda::Context::of(device), stream);
}

}  // namespace tenfold::python
