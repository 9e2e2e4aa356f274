// Roots, exponentials, logarithms and trigonometry, of each element of a float tensor.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The square root of `x`.
Tensor sqrt(const Tensor& x);
/// 1 / sqrt(`x`).
Tensor rsqrt(const Tensor& x);
/// e to the power of `x`.
Tensor exp(const Tensor& x);
/// exp(`x`) - 1, accurate near 0.
Tensor expm1(const Tensor& x);
/// The natural logarithm of `x`.
Tensor log(const Tensor& x);
/// The logarithm of `x` to base 2, exact at its powers.
Tensor log2(const Tensor& x);
/// The logarithm of `x` to base 10, exact at its powers.
Tensor log10(const Tensor& x);
/// log(1 + `x`), accurate near 0.
Tensor log1p(const Tensor& x);
/// The error function of `x`.
Tensor erf(const Tensor& x);
/// The sine of `x` radians.
Tensor sin(const Tensor& x);
/// The cosine of `x` radians.
Tensor cos(const Tensor& x);
/// The tangent of `x` radians.
Tensor tan(const Tensor& x);
/// The angle in [-pi/2, pi/2] whose sine is `x`.
Tensor arcsin(const Tensor& x);
/// The angle in [0, pi] whose cosine is `x`.
Tensor arccos(const Tensor& x);
/// The angle in [-pi/2, pi/2] whose tangent is `x`.
Tensor arctan(const Tensor& x);
/// The hyperbolic sine of `x`.
Tensor sinh(const Tensor& x);
/// The hyperbolic cosine of `x`.
Tensor cosh(const Tensor& x);
/// The hyperbolic tangent of `x`.
Tensor tanh(const Tensor& x);
/// The number whose hyperbolic sine is `x`.
Tensor arcsinh(const Tensor& x);
/// The non-negative number whose hyperbolic cosine is `x`.
Tensor arccosh(const Tensor& x);
/// The number whose hyperbolic tangent is `x`.
Tensor arctanh(const Tensor& x);

}  // namespace tenfold::ops
