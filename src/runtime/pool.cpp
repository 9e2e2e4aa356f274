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
#include <csignal>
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

/// The thread takes none of the process's signals, which are the program's to handle, and only its own faults.
void start_thread(void* (*body)(void*), void* argument) {
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  if (pthread_t thread{}; pthread_create(&thread, nullptr, body, argument) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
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
  alignas(apart) Worker* worker;  ///< That it was offered to, if any. Only the caller uses this.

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

  void steal() {
    for (size_t i = 1; i < job.shares.size(); ++i) drain(job.shares[(thread() + i) % job.shares.size()]);
  }
};

namespace {

/// A caller and a worker talk through one word, and wait on nothing else, so each share's cache line stays with its
/// thread unless there is stealing.
class alignas(apart) Worker {
 public:
  /// False if another caller has this worker.
  bool offer(Share& share) {
    if (!change(idle, mail(share, Offered))) return false;
    if (state_.load() != State::Awake) rouse();
    return true;
  }

  /// Whether the worker has run all of `share` that was not stolen.
  bool finished(Share& share) const {
    const uintptr_t now = mail_.load();
    return now != mail(share, Offered) && now != mail(share, Working);
  }

  /// Returns when the worker has let go of the job, whose tasks must all be taken.
  void dismiss(Share& share) {
    wait_until([&] {
      const uintptr_t now = mail_.load();
      if (now == mail(share, Offered) || now == mail(share, Resting)) return change(now, idle);
      return now != mail(share, Working);
    });
  }

 private:
  enum class State : uint32_t { Unborn, Awake, Asleep };  // A futex has 32 bits.
  /// The worker touches a job only while it is Working. In the other phases the caller may take the job away.
  enum Phase : uint8_t { Offered, Working, Resting };
  static constexpr uintptr_t idle = 0;

  static uintptr_t mail(Share& share, Phase phase) { return reinterpret_cast<uintptr_t>(&share) + phase; }
  bool change(uintptr_t from, uintptr_t to) { return mail_.compare_exchange_strong(from, to); }

  void rouse() {
    const State before = state_.exchange(State::Awake);
    if (before == State::Asleep) syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
    // If no thread can be started, the caller ends up doing the work.
    if (before == State::Unborn) start_thread(start, this);
  }

  static void* start(void* worker) {
    use_all_cpus();
    pthread_setname_np(pthread_self(), "tenfold");
    static_cast<Worker*>(worker)->serve();
  }

  [[noreturn]] void serve() {
    for (;;) {
      uintptr_t offer = idle;
      if (wait_until([&] { return (offer = mail_.load()) != idle; }, sleep_after)) {
        work_on(*reinterpret_cast<Share*>(offer));  // NOLINT(performance-no-int-to-ptr)
      } else {
        sleep();
      }
    }
  }

  void work_on(Share& share) {
    __builtin_prefetch(&share);
    if (!change(mail(share, Offered), mail(share, Working))) return;
    share.drain(share);

    const uintptr_t resting = mail(share, Resting);
    mail_.store(resting, std::memory_order_release);
    if (wait_until([&] { return mail_.load() != resting; }, steal_after) || !change(resting, mail(share, Working)))
      return;
    share.steal();
    mail_.store(idle, std::memory_order_release);
  }

  /// This writes the state and reads the mail, and `offer` does the reverse, so one of them sees the other.
  void sleep() {
    state_.store(State::Asleep);
    if (mail_.load() == idle) syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::Asleep, nullptr);
    state_.store(State::Awake);
  }

  std::atomic<uintptr_t> mail_ = idle;  ///< Or the address of a share, plus a phase.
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
  const std::span offered = shares.subspan(1, staffed - 1);
  const auto finished = [](Share& share) { return share.worker->finished(share); };
  if (!wait_until([&] { return std::ranges::all_of(offered, finished); }, steal_after)) own.steal();
  for (Share& share : offered) share.worker->dismiss(share);
}

}  // namespace tenfold::runtime
