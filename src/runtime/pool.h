// The process's one pool of threads.
//
// Thread t of a launch starts on the t-th contiguous share of the tasks, so that it meets the same data in successive
// kernels. A launch never waits for a worker to arrive: whatever a sleeping or slow one leaves is taken by the others.
// Workers start on first use, also in the child of a fork, and sleep after half a millisecond without work.
#pragma once

#include <cstdint>
#include <vector>

namespace tenfold::runtime {

struct Share;

/// One caller's way into the pool. Callers at the same time divide the workers, first come first served.
class Team {
 public:
  /// Runs tasks [begin, end). No two calls at the same time have the same `thread`, and the caller's is 0.
  using Body = void (*)(void* context, int64_t begin, int64_t end, int thread);

  /// `size` counts the caller.
  explicit Team(int size);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const;

  /// Runs each of `tasks` once, on at most `threads` threads, which is from 1 to `size()`.
  void run(int64_t tasks, int threads, Body body, void* context);

 private:
  std::vector<Share> shares_;
  int reach_;  ///< How many of the pool's workers it may ask.
};

}  // namespace tenfold::runtime
