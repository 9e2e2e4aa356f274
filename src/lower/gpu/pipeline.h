// Loops that fill shared memory and then work on it, rearranged so that the work hides the latency of the loads.
#pragma once

#include <unordered_map>

#include "loops/statement.h"
#include "target/target.h"

namespace tenfold {

/// `buffers` has, for the variables of some loops, how many steps' worth of shared memory they keep; others keep one.
/// The arrays in `shared` are replaced by ones that are large enough.
Block pipeline_loops(const Block& body, std::vector<ArrayRef>& shared, const std::unordered_map<Expr, int64_t>& buffers,
                     const Gpu& gpu);

}  // namespace tenfold
