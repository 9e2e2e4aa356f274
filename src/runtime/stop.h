// Letting a thread's owner end a loop that runs on it.
#pragma once

#include <tenfold/error.h>
#include <tenfold/runtime.h>

namespace tenfold::runtime {

struct Stopped : Error {
  Stopped() : Error("the call was stopped") {}
};

/// As `tenfold_set_stop_check`.
tenfold_stop_check exchange_stop_check(tenfold_stop_check check);

/// Throws Stopped if this thread's check says so.
void poll_stop_check();

}  // namespace tenfold::runtime
