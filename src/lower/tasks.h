// Finding the independent tasks in a loop nest. A GPU's loop over blocks counts as parallel.
#pragma once

#include "loops/statement.h"

namespace tenfold {

/// The block's one statement, if that is a parallel loop.
const For* as_parallel(const Block& block);
/// Whether there is a parallel loop that no vector loop encloses.
bool has_parallel_loop(const Block& block);
/// Makes the parallel loops that open `body` into one loop over tasks, and returns its variable.
Expr collapse_parallel_loops(Block& body);

}  // namespace tenfold
