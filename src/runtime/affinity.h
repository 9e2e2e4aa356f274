// Which processors belong to this process, whichever thread asks.
#pragma once

#include <sched.h>

namespace tenfold::runtime {

/// Those of the main thread, as `taskset` sets them. Where OpenMP has bound that thread to one of its places, those of
/// all the places.
cpu_set_t process_affinity();

}  // namespace tenfold::runtime
