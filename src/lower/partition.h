// A scatter on several threads. Each task owns a range of the destination, scans all updates in order, and applies its
// own, so the result is that of one thread.
#pragma once

#include <functional>

#include "expr/walk.h"
#include "loops/statement.h"

namespace tenfold {

/// What a loop's variable, and the indices that follow from it, will be so many iterations later.
using Ahead = std::function<Substitution(const Expr& steps)>;

struct Partition {
  Expr update;       ///< The axis of the updates.
  Expr place, size;  ///< An update's place in the destination, which decides its task, and how many places there are.
  Exprs indices;     ///< The clamped indices from data that depend on `update` alone.
  int64_t most_parts = 1;
};

/// Runs `body` for each update, in a task for each thread.
Block write_partition(const Partition& partition, const std::function<Block(const Ahead&)>& body);

}  // namespace tenfold
