#include "bindings/gil.h"

#include <unistd.h>

#include <ctime>

namespace tenfold::python {
namespace {

using namespace std::chrono_literals;

/// Taking the lock from a busy thread costs 5 ms.
constexpr auto look_interval = 100ms;

/// Several times as quick to read as the steady clock.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

PyObject* call_or_sleep(PyObject* function, PyObject* arguments) {
  try {
    return PyObject_CallObject(function, arguments);
  } catch (...) {
    sleep_for_ever();
  }
}

}  // namespace

void sleep_for_ever() {
  for (;;) pause();
}

nanobind::object guarded(nanobind::handle function) {
  static PyMethodDef method{"guarded", call_or_sleep, METH_VARARGS, nullptr};
  PyObject* made = PyCFunction_New(&method, function.ptr());
  if (made == nullptr) throw nanobind::python_error();
  return nanobind::steal(made);
}

Locked::Locked() {
  try {
    state_ = PyGILState_Ensure();
  } catch (...) {
    sleep_for_ever();
  }
}

Locked::~Locked() {
  if (was_running_ && Py_IsInitialized() == 0) sleep_for_ever();
  PyGILState_Release(state_);
}

Unlocked::Unlocked(nanobind::handle stop)
    : stop_(stop.is_none() ? nanobind::handle() : stop),
      outer_check_(
          tenfold_set_stop_check({[](void* self) { return static_cast<Unlocked*>(self)->should_stop(); }, this})) {}

Unlocked::~Unlocked() {
  tenfold_set_stop_check(outer_check_);
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    sleep_for_ever();
  }
}

bool Unlocked::should_stop() {
  const std::chrono::nanoseconds now = coarse_time();
  if (last_look_ == 0ns) last_look_ = now;
  if (now - last_look_ < look_interval) return false;
  last_look_ = now;
  const bool handles_signals = gettid() == getpid();
  if (!handles_signals && !stop_.is_valid()) return false;

  const Locked locked;
  if (PyErr_CheckSignals() != 0) return true;
  if (!stop_.is_valid()) return false;
  const nanobind::object answer = nanobind::steal(PyObject_CallNoArgs(stop_.ptr()));
  return !answer.is_valid() || PyObject_IsTrue(answer.ptr()) != 0;
}

}  // namespace tenfold::python
