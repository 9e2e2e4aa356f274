// Arithmetic, comparisons and logic. The operands of an operator have one type, and are broadcast together.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x` converted to `dtype`. Floats become integers by truncating and saturating, and NaN becomes 0.
Tensor astype(const Tensor& x, DType dtype);
/// The bits of `x` read as `dtype`, a type of the same size.
Tensor view(const Tensor& x, DType dtype);
/// `x` in a type that has arithmetic of its own: float32 for a narrower float, and 8 bits for a narrower integer.
Tensor widened(const Tensor& x);
/// `x` converted to the storage type `dtype`. Beyond its range, a float becomes the greatest with `saturate`, and
/// otherwise infinite or a NaN if it can. `rounding`, "up", "down" or "nearest", is for float8_e8m0fnu alone.
Tensor narrow(const Tensor& x, DType dtype, bool saturate = true, const std::string& rounding = "up");
/// `a` where the bool `condition` holds, and `b` elsewhere.
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);

/// `a` + `b`.
Tensor add(const Tensor& a, const Tensor& b);
/// `a` - `b`.
Tensor subtract(const Tensor& a, const Tensor& b);
/// `a` times `b`.
Tensor multiply(const Tensor& a, const Tensor& b);
/// `a` / `b`. Integers round toward zero, and give 0 for a divisor of 0.
Tensor divide(const Tensor& a, const Tensor& b);
/// `a` / `b`, rounded down.
Tensor floor_divide(const Tensor& a, const Tensor& b);
/// The remainder of `a` / `b`, with the sign of `b`.
Tensor remainder(const Tensor& a, const Tensor& b);
/// The remainder of `a` / `b`, with the sign of `a`.
Tensor fmod(const Tensor& a, const Tensor& b);
/// `base` to the power of `exponent`. Integers round toward zero.
Tensor power(const Tensor& base, const Tensor& exponent);
/// The greater of `a` and `b`. A NaN wins.
Tensor maximum(const Tensor& a, const Tensor& b);
/// The lesser of `a` and `b`. A NaN wins.
Tensor minimum(const Tensor& a, const Tensor& b);
/// `x` raised to at least `low`, and then lowered to at most `high`. Either may be left out.
Tensor clip(const Tensor& x, const Tensor& low = {}, const Tensor& high = {});

/// -`x`.
Tensor negative(const Tensor& x);
/// The magnitude of `x`.
Tensor abs(const Tensor& x);
/// -1, 0 or 1 by the sign of `x`. A NaN stays.
Tensor sign(const Tensor& x);
/// `x` times itself.
Tensor square(const Tensor& x);
/// 1 / `x`.
Tensor reciprocal(const Tensor& x);
/// `x` rounded down.
Tensor floor(const Tensor& x);
/// `x` rounded up.
Tensor ceil(const Tensor& x);
/// `x` rounded to the nearest whole number, and ties to the even one.
Tensor round(const Tensor& x);
/// `x` rounded toward zero.
Tensor trunc(const Tensor& x);

/// Whether `a` equals `b`.
Tensor equal(const Tensor& a, const Tensor& b);
/// Whether `a` differs from `b`.
Tensor not_equal(const Tensor& a, const Tensor& b);
/// Whether `a` < `b`.
Tensor less(const Tensor& a, const Tensor& b);
/// Whether `a` <= `b`.
Tensor less_equal(const Tensor& a, const Tensor& b);
/// Whether `a` > `b`.
Tensor greater(const Tensor& a, const Tensor& b);
/// Whether `a` >= `b`.
Tensor greater_equal(const Tensor& a, const Tensor& b);
/// Whether `x` is a NaN.
Tensor isnan(const Tensor& x);
/// Whether `x` is infinite.
Tensor isinf(const Tensor& x);

/// The bits, or bools, that are set in both `a` and `b`.
Tensor bitwise_and(const Tensor& a, const Tensor& b);
/// The bits, or bools, that are set in `a` or `b`.
Tensor bitwise_or(const Tensor& a, const Tensor& b);
/// The bits, or bools, in which `a` and `b` differ.
Tensor bitwise_xor(const Tensor& a, const Tensor& b);
/// The bits, or bools, that are not set in `x`.
Tensor bitwise_not(const Tensor& x);
/// `x` shifted left by `count` bits. A count outside the type's width shifts everything out.
Tensor left_shift(const Tensor& x, const Tensor& count);
/// `x` shifted right by `count` bits, keeping its sign. A count outside the type's width shifts everything out.
Tensor right_shift(const Tensor& x, const Tensor& count);

}  // namespace tenfold::ops

namespace tenfold {

// Arithmetic on tensors. A scalar takes the type of the tensor beside it.

Tensor operator-(const Tensor& x);
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, const Expr& b);
Tensor operator-(const Tensor& a, const Expr& b);
Tensor operator*(const Tensor& a, const Expr& b);
Tensor operator/(const Tensor& a, const Expr& b);
Tensor operator+(const Expr& a, const Tensor& b);
Tensor operator-(const Expr& a, const Tensor& b);
Tensor operator*(const Expr& a, const Tensor& b);
Tensor operator/(const Expr& a, const Tensor& b);

}  // namespace tenfold
