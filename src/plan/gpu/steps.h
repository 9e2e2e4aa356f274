// The steps of planning for a GPU, which follow inlining, in order.
#pragma once

#include "plan/steps.h"

namespace tenfold::gpu {

/// Turns each scatter with many updates into a sort by destination, and a pass in which each element takes its own.
void sort_scatters(Planner& planner);
/// Tiles matrix products, splits long reductions, makes epilogues, and lays each stage out as what it reads lies.
void choose_layouts(Planner& planner);
/// Computes reductions along rows in the block that reads their results, as for softmax and layer norm.
void fuse_rows(Planner& planner);
/// Binds the loops of all other stages.
void arrange_loops(Planner& planner);

/// If the stage is a large enough matrix product or convolution, gives its sums to a new stage that is tiled through
/// shared memory and registers. The stage is left to add `init`, and any parts that the sums were split into.
void tile_product(Planner& planner, Stage& stage);

}  // namespace tenfold::gpu
