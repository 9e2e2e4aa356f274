// Outputs whose memory holds their earlier contents already, as that of a KV cache does.
#pragma once

#include "schedule/schedule.h"

namespace tenfold {

/// `output` must be a chain of scatters on a map. The caller's buffer then stands for that map, which never runs, and
/// the planner leaves the output's readers to read it where it lies, since it is large and a call changes little of it.
void keep_in_place(Schedule& schedule, const Tensor& output);

}  // namespace tenfold
