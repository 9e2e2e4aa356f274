// A stable sort of integer keys by independent threads, in time that grows as their number does.
#pragma once

#include "plan/gpu/program.h"

namespace tenfold::gpu {

struct Sorted {
  Block program;
  /// The key at each place in order, and the number that it had. They are valid after the program, in its block.
  std::function<Expr(const Expr&)> key, source;
};

/// Sorts `key(0)` to `key(count - 1)`, which lie in [0, limit).
Sorted sort_keys(const Expr& count, const Expr& limit, const std::function<Expr(const Expr&)>& key);

}  // namespace tenfold::gpu
