// Arithmetic on shapes and multi-dimensional indices.
#pragma once

#include "expr/expr.h"

namespace tenfold {

Expr product(const Exprs& factors);
Exprs extents_of(const Exprs& axes);
/// A new axis for each dimension, named `prefix` and its position.
Exprs axes_over(const Shape& shape, std::string_view prefix = "i");

/// The row-major position of `index` in `shape`, and its inverse.
Expr flatten_index(const Index& index, const Shape& shape);
Index unflatten_index(const Expr& flat, const Shape& shape);

/// The condition that `index` lies within `shape`.
Expr in_bounds(const Index& index, const Shape& shape);

/// `choices[which]`. It folds away once `which` is constant, so the planner unrolls an axis that is used this way.
Expr choose(const Expr& which, const Exprs& choices);

/// An index's value when every dimension has its typical size and every axis is at its end. For costs only.
int64_t estimate(const Expr& index);

/// An index as `stride * var + offset`, where neither part uses `var`.
struct Linear {
  Expr stride, offset;
};
std::optional<Linear> linear_in(const Expr& index, const Expr& var);

}  // namespace tenfold
