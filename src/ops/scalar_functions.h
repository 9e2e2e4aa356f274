// Functions of single values that several operators share, built on the operations that expressions have.
#pragma once

#include "expr/expr.h"

namespace tenfold::ops::scalar {

/// Whether a float's sign bit is set.
Expr sign_bit(const Expr& x);
/// `magnitude`, which is not negative, with the sign of the float `x`.
Expr with_sign_of(const Expr& x, const Expr& magnitude);
Expr is_infinite(const Expr& x);

/// exp(x) - 1 and log(1 + x), accurate near 0.
Expr expm1(const Expr& x);
Expr log1p(const Expr& x);
Expr arctan(const Expr& x);

/// The exact remainder of floats, with the sign of `a`.
Expr fmod(const Expr& a, const Expr& b);
/// A power of integers, which wraps. A negative exponent gives the reciprocal, rounded toward zero.
Expr integer_power(const Expr& base, const Expr& exponent);

}  // namespace tenfold::ops::scalar
