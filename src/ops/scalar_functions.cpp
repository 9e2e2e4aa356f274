#include "ops/scalar_functions.h"

#include <cmath>
#include <numbers>

namespace tenfold::ops::scalar {

Expr sign_bit(const Expr& x) { return bitcast(x.dtype() == DType::Float64 ? DType::Int64 : DType::Int32, x) < 0; }

Expr with_sign_of(const Expr& x, const Expr& magnitude) { return select(sign_bit(x), -magnitude, magnitude); }

Expr is_infinite(const Expr& x) { return eq(abs(x), highest(x.dtype())); }

Expr expm1(const Expr& x) {
  const Expr t = tanh(x * 0.5);
  return select(abs(x) < 0.5, 2 * t / (1 - t), exp(x) - 1);
}

Expr log1p(const Expr& x) {
  // The quotient undoes the rounding of 1 + x.
  const Expr u = 1 + x;
  return select(eq(u, 1) | eq(u, highest(x.dtype())), x, log(u) * (x / (u - 1)));
}

Expr arctan(const Expr& x) {
  // Halving the angle twice leaves t <= tan(pi / 16), where each term of the Taylor series gains 4.6 bits.
  const Expr steep = abs(x) > 1;
  Expr t = select(steep, 1 / abs(x), abs(x));
  const auto halving = [](const Expr& tangent) { return 1 + sqrt(1 + tangent * tangent); };
  const Expr first = halving(t);
  t = t / (first * halving(t / first) * 0.25);  // Four times the tangent, so that tiny values keep their digits.

  const Expr square = t * t * (-1.0 / 16);
  Expr series = constant(x.dtype(), 0);
  for (int term = x.dtype() == DType::Float64 ? 11 : 5; term >= 0; --term) {
    series = fma(series, square, constant(x.dtype(), 1.0 / (2 * term + 1)));
  }
  return with_sign_of(x, select(steep, std::numbers::pi / 2 - t * series, t * series));
}

Expr fmod(const Expr& a, const Expr& b) {
  // Long division in float64, with digits short enough that every step is exact. For float64 operands that takes a
  // fused multiply-add.
  const bool wide = a.dtype() == DType::Float64;
  const int digit_bits = wide ? 50 : 28, exponent_range = wide ? 2098 : 277;
  Exprs divisors = {cast(DType::Float64, abs(b))};
  while (std::ssize(divisors) * digit_bits < exponent_range) {
    divisors.push_back(divisors.back() * std::ldexp(1.0, digit_bits));
  }

  Expr rest = cast(DType::Float64, abs(a));
  for (auto divisor = divisors.rbegin(); divisor != divisors.rend(); ++divisor) {
    const Expr less = fma(-floor(rest / *divisor), *divisor, rest);
    rest = select(rest < *divisor, rest, select(less < 0, less + *divisor, less));
  }
  return with_sign_of(a, cast(a.dtype(), rest));
}

Expr integer_power(const Expr& base, const Expr& exponent) {
  // From 64 on, a power overflows unless the base is -1, 0 or 1, and then only the exponent's parity matters.
  const Expr reduced = select((exponent < 0) | (exponent > 63), (exponent & 1) + 62, exponent);
  Expr result = integer_constant(base.dtype(), 1), square = base;
  for (int bit = 1; bit < 64; bit *= 2) {
    result = select(ne(reduced & bit, 0), result * square, result);
    square = square * square;
  }
  return select((exponent < 0) & ne(abs(base), 1), 0, result);
}

}  // namespace tenfold::ops::scalar
