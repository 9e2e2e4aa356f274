// Python's lock, in place of nanobind's two guards.
//
// When Python exits, it ends each daemon thread that asks for the lock by unwinding its stack. C++ frames don't survive
// that, so here such a thread sleeps until the process is gone.
#pragma once

#include <nanobind/nanobind.h>
#include <tenfold/runtime.h>

#include <chrono>

namespace tenfold::python {

[[noreturn]] void sleep_for_ever();

/// Any Python code may let go of the lock and ask for it again. So C++ calls `function` through this.
nanobind::object guarded(nanobind::handle function);

/// Takes the lock, if this thread lacks it.
class Locked {
 public:
  Locked();
  ~Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  bool was_running_ = Py_IsInitialized() != 0;
  PyGILState_STATE state_;
};

/// Lets go of the lock. Meanwhile a model's loop ends, and throws Error, when `stop()` is true. It does so too when
/// that or a signal's handler raises, and leaves the exception set.
class Unlocked {
 public:
  explicit Unlocked(nanobind::handle stop = {});
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  bool should_stop();

  nanobind::handle stop_;
  std::chrono::nanoseconds last_look_{};
  tenfold_stop_check outer_check_;
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace tenfold::python
