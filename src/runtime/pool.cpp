#include "runtime/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <span>

#include "runtime/cpu.h"

namespace tenfold::runtime {
namespace {

using namespace std::chrono_literals;

/// Shares end at slightly different times anyway, and stolen work finds its data in another core's cache.
constexpr auto steal_after = 3us;
/// From here on a waiting thread yields, in case the one that it waits for needs its processor.
constexpr auto yield_after = 50us;
constexpr auto sleep_after = 500us;

constexpr int max_threads = 512;
/// Two cache lines, because processors fetch them in pairs.
constexpr size_t apart = 128;

/// Spins until `done()`, and returns false if `patience` runs out first.
bool wait_until(auto done, std::chrono::nanoseconds patience = std::chrono::nanoseconds::max()) {
  if (done()) return true;
  const auto start = std::chrono::steady_clock::now();
  for (;;) {
    for (int spin = 0; spin < 16; ++spin) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#else
      asm volatile("isb");
#endif
      if (done()) return true;
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > patience) return false;
    if (waited > yield_after) sched_yield();
  }
}

/// Tasks, counted in units so that a range fits one atomic word.
struct alignas(8) Range {
  uint32_t begin, end;
};

struct Job {
  Team::Body body;
  void* context;
  int64_t tasks;
  int64_t unit;          ///< Tasks in a unit: 1, unless there are billions.
  uint32_t least_chunk;  ///< In units.
  std::span<Share> shares;
};

class Worker;

}  // namespace

/// The tasks that one thread starts on. It has its own copy of the job, so that one cache miss fetches both.
struct alignas(apart) Share {
  std::atomic<Range> left;
  Job job;
  Worker* worker;  ///< That it was offered to, if any. Only the caller uses this.

  int thread() const { return static_cast<int>(this - job.shares.data()); }

  /// Runs `victim`'s tasks in shrinking chunks: one's own from the front, and another's from the far end.
  void drain(Share& victim) {
    Range range = victim.left.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const uint32_t count = range.end - range.begin;
      const uint32_t size = std::min(count, std::max(count / 2, job.least_chunk));
      const bool own = &victim == this;
      const Range chunk = own ? Range{range.begin, range.begin + size} : Range{range.end - size, range.end};
      const Range rest = own ? Range{chunk.end, range.end} : Range{range.begin, chunk.begin};
      if (!victim.left.compare_exchange_weak(range, rest, std::memory_order_relaxed)) continue;
      job.body(job.context, chunk.begin * job.unit, std::min(chunk.end * job.unit, job.tasks), thread());
      range = rest;
    }
  }

  /// Returns when every task of the job has been taken by some thread.
  void help_others() {
    const auto taken = [](const Share& share) {
      const Range range = share.left.load(std::memory_order_relaxed);
      return range.begin == range.end;
    };
    if (wait_until([&] { return std::ranges::all_of(job.shares, taken); }, steal_after)) return;
    for (size_t i = 1; i < job.shares.size(); ++i) drain(job.shares[(thread() + i) % job.shares.size()]);
  }
};

namespace {

class alignas(apart) Worker {
 public:
  /// False if another caller has this worker.
  bool offer(Share& share) {
    uintptr_t expected = idle;
    if (!mail_.compare_exchange_strong(expected, offered(share))) return false;
    if (state_.load() != State::Awake) rouse();
    return true;
  }

  /// Takes the offer back, or else waits until the worker is done with the job.
  void dismiss(Share& share) {
    uintptr_t expected = offered(share);
    if (mail_.load() == expected && mail_.compare_exchange_strong(expected, idle)) return;
    wait_until([&] { return mail_.load() != (offered(share) | accepted); });
  }

 private:
  enum class State : uint32_t { Unborn, Awake, Asleep };  // NOLINT(performance-enum-size): a futex has 32 bits
  static constexpr uintptr_t idle = 0, accepted = 1;

  static uintptr_t offered(Share& share) { return reinterpret_cast<uintptr_t>(&share); }

  void rouse() {
    const State before = state_.exchange(State::Awake);
    if (before == State::Asleep) syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
    // If no thread can be started, the caller ends up doing the work.
    pthread_t thread{};
    if (before == State::Unborn && pthread_create(&thread, nullptr, start, this) == 0) pthread_detach(thread);
  }

  static void* start(void* worker) {
    pthread_setname_np(pthread_self(), "tenfold");
    static_cast<Worker*>(worker)->serve();
  }

  [[noreturn]] void serve() {
    for (;;) {
      uintptr_t mail = idle;
      if (!wait_until([&] { return (mail = mail_.load()) != idle; }, sleep_after)) {
        sleep();
      } else if (mail_.compare_exchange_strong(mail, mail | accepted)) {
        Share& share = *reinterpret_cast<Share*>(mail);  // NOLINT(performance-no-int-to-ptr)
        share.drain(share);
        share.help_others();
        mail_.store(idle, std::memory_order_release);
      }
    }
  }

  /// This writes the state and reads the mail, and `offer` does the reverse, so one of them sees the other.
  void sleep() {
    state_.store(State::Asleep);
    if (mail_.load() == idle) syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::Asleep, nullptr);
    state_.store(State::Awake);
  }

  std::atomic<uintptr_t> mail_ = idle;  ///< Or the address of a share, with `accepted` once the worker is on it.
  std::atomic<State> state_ = State::Unborn;
};

constinit std::array<Worker, max_threads - 1> workers;

/// The child of a fork has none of the threads.
[[maybe_unused]] const int forget_workers_on_fork = pthread_atfork(nullptr, nullptr, [] {
  for (Worker& worker : workers) std::construct_at(&worker);
});

}  // namespace

Team::Team(int size)
    : shares_(std::min(size, max_threads)), reach_(std::min(std::max(size, available_cpus()), max_threads) - 1) {}

Team::~Team() = default;

int Team::size() const { return static_cast<int>(shares_.size()); }

void Team::run(int64_t tasks, int threads, Body body, void* context) {
  const std::span shares = std::span(shares_).first(threads);
  const int64_t unit = tasks / INT32_MAX + 1;
  const int64_t units = (tasks + unit - 1) / unit;
  // A share goes in about six chunks, and the last is small enough to even out the finish.
  const auto least_chunk = static_cast<uint32_t>(units / threads / 32 + 1);
  const auto boundary = [&](int64_t thread) { return static_cast<uint32_t>((units * thread + threads - 1) / threads); };
  for (int thread = 0; thread < threads; ++thread) {
    shares[thread].left.store({boundary(thread), boundary(thread + 1)}, std::memory_order_relaxed);
    shares[thread].job = {body, context, tasks, unit, least_chunk, shares};
  }

  int staffed = 1;
  for (int candidate = 0; candidate < reach_ && staffed < threads; ++candidate) {
    shares[staffed].worker = &workers[candidate];
    if (workers[candidate].offer(shares[staffed])) ++staffed;
  }

  Share& own = shares.front();
  own.drain(own);
  for (Share& unstaffed : shares.subspan(staffed)) own.drain(unstaffed);
  own.help_others();
  for (Share& share : shares.subspan(1, staffed - 1)) share.worker->dismiss(share);
}

}  // namespace tenfold::runtime
