// The loops of a reduction: accumulators, their updates, and the combination of lanes and blocks.
#pragma once

#include "graph/tensor.h"
#include "lower/loop_writer.h"

namespace tenfold {

/// Writes the loops from the first reduction loop inward. The loops of the result that lie among them form the tile of
/// accumulators, and run again afterwards around `finish`, which gets the finished values.
///
/// A register tile has one body: where it overhangs, its rows are clamped and its lanes masked, and only `finish` is
/// guarded. The vector loop must be innermost. Threads that share a reduction combine their results in an Allreduce,
/// and the first of them runs `finish`.
Block write_reduction(const Compute& formula, const LoopWriter& writer, int first_level,
                      const std::function<Block(const Exprs& values)>& finish);

}  // namespace tenfold
