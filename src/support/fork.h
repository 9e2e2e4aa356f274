// Keeping `fork` from copying a lock that another thread holds, which nothing in the child would ever release.
#pragma once

#include <mutex>

namespace tenfold {

/// While one lives, `fork` waits. It goes around libraries that have locks of their own, such as LLVM and the dynamic
/// loader. They may nest, but their thread must not wait for another thread that makes one, or for Python's lock.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

/// A lock that no child inherits.
class ForkSafeLock {
 public:
  explicit ForkSafeLock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkDelay delay_;
  std::scoped_lock<std::mutex> lock_;
};

/// For a process that is about to destroy its static objects while other threads compile: waits until they have no
/// `ForkDelay`, and stops each for good at its next one.
void halt_other_threads();

}  // namespace tenfold
