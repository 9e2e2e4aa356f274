// Inverting index maps that permute, split, merge and crop axes.
#pragma once

#include "expr/expr.h"

namespace tenfold {

struct Inverse {
  Index index;  ///< The point that maps to a target.
  Expr exists;  ///< Whether any does.
};

/// `map` takes each point of `axes` to a point of `targets`. The inverse is in terms of `targets`. Gives nothing unless
/// it is proven that no two points map to one.
std::optional<Inverse> invert(const Index& map, const Exprs& axes, const Exprs& targets);

}  // namespace tenfold
