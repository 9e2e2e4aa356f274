// Where the threads of a block wait for each other.
#pragma once

#include "loops/statement.h"

namespace tenfold {

/// Whether there is a Barrier or an Allreduce, at any depth.
bool synchronizes(const Block& block);

/// Moves the conditions that use any of `varying` inward, so that every thread reaches each Barrier and Allreduce.
Block converge(const Block& block, const Exprs& varying);

/// Drops the barriers of a kernel's body that separate no write to `shared` from another access to the same array.
Block drop_idle_barriers(const Block& block, const std::vector<ArrayRef>& shared);

/// In a loop that fills shared memory and then works on it, loads the next iteration's part into registers before the
/// work, which then hides the latency.
Block load_ahead(const Block& block, const std::vector<ArrayRef>& shared);

}  // namespace tenfold
