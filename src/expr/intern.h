// The table that makes equal expressions one object, and their canonical order. For use within this folder.
#pragma once

#include "expr/expr.h"

namespace tenfold {

/// Constants and coefficients from here on are not indices: their arithmetic may overflow, so it wraps.
inline constexpr int64_t index_limit = int64_t{1} << 44;

/// The expression that equals `node`, as it stands. Fills in its derived fields.
Expr intern(ExprNode node);
Expr intern(Op op, DType dtype, Exprs args);

/// A total order that depends on structure and on the age of variables, never on addresses.
bool precedes(const Expr& a, const Expr& b);

/// Arithmetic on bounds, in which the ends of int64 stand for the infinities.
struct Bounds {
  int64_t low, high;

  static Bounds of(const Expr& e) { return {e->low, e->high}; }
  Bounds operator+(const Bounds& other) const;
  Bounds operator*(const Bounds& other) const;
};

}  // namespace tenfold
