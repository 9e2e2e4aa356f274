// How a program asks for randomness.
#pragma once

#include "expr/expr.h"

namespace tenfold {

/// As the whole value of a `Let` in the entry function: a new non-negative number each time that the `Let` runs.
inline const Expr& random_bits() {
  static const Expr* const bits = new Expr(variable(DType::Int64, "random_bits"));
  return *bits;
}

}  // namespace tenfold
