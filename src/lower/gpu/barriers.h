// Where the threads of a block wait for each other.
#pragma once

#include "loops/statement.h"

namespace tenfold {

/// Which of the arrays in shared memory some statements touch.
struct SharedAccesses {
  SharedAccesses(const Block& block, const std::vector<ArrayRef>& shared);
  /// Whether these write what the others touch.
  bool disturbs(const SharedAccesses& other) const;

  std::vector<ArrayRef> read, written;
};

/// Whether there is a Barrier or an Allreduce, at any depth.
bool synchronizes(const Block& block);

/// Moves all conditions inward past each Barrier and Allreduce, so that every thread reaches those. One that is the
/// same for the whole block could stay, but PoCL then sends all threads the way of the first at the branches inside it.
Block converge(const Block& block);

/// Drops the barriers of a kernel's body that separate no write to `shared` from another access to the same array.
Block drop_idle_barriers(const Block& block, const std::vector<ArrayRef>& shared);

}  // namespace tenfold
