// Which axes of a stage become the lanes of its vectors, given the layouts of what it reads.
#pragma once

#include "plan/steps.h"

namespace tenfold {

/// Fills in the run, lanes and rows; the tile's width is left for `fit_registers`.
Vectorization choose_vectorization(const Planner& planner, const Stage& stage);

/// The stage's axes from outermost to innermost: as its largest input lies in memory, with the vector axes last.
Exprs memory_order(const Planner& planner, const Stage& stage, const Vectorization& form);

}  // namespace tenfold
