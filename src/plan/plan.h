// The automatic schedule. Its rules look at loop structure and sizes, never at an operator's or a model's name, and
// they act only through the schedule primitives.
#pragma once

#include "schedule/schedule.h"
#include "target/target.h"

namespace tenfold {

/// Schedules every stage that is not pinned.
void plan(Schedule& schedule, const Target& target);

}  // namespace tenfold
