// Where the threads of a block wait for each other.
#pragma once

#include "loops/statement.h"

namespace tenfold {

/// Whether there is a Barrier or an Allreduce, at any depth.
bool synchronizes(const Block& block);

/// Moves all conditions inward past each Barrier and Allreduce, so that every thread reaches those. One that is the
/// same for the whole block could stay, but PoCL then sends all threads the way of the first at the branches inside it.
Block converge(const Block& block);

/// Drops the barriers of a kernel's body that separate no write to `shared` from another access to the same array.
Block drop_idle_barriers(const Block& block, const std::vector<ArrayRef>& shared);

/// In a loop that fills shared memory and then works on it, loads the next iteration's part into registers before the
/// work, which then hides the latency.
Block load_ahead(const Block& block, const std::vector<ArrayRef>& shared);

}  // namespace tenfold
