// A scatter on several threads. Each task owns a range of the destination, scans all updates in order, and applies its
// own, so the result is that of one thread.
#pragma once

#include <functional>

#include "loops/statement.h"

namespace tenfold {

/// The value that a loop's variable will have so many iterations later.
using Ahead = std::function<Expr(const Expr& steps)>;

/// Runs `body` for each value of the axis `update`, in a task for each thread, up to `most_parts`. `place`, an
/// expression in `update`, lies below `size` and decides the task.
Block write_partition(const Expr& update, const Expr& place, const Expr& size, int64_t most_parts,
                      const std::function<Block(const Ahead&)>& body);

}  // namespace tenfold
