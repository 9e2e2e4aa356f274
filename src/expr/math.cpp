#include "expr/math.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "expr/math_coefficients.h"

// Nothing here needs `fma` to round only once: wherever a product must be exact, its factors are short enough.

namespace tenfold {
namespace {

using namespace coefficients;
using Coefficients = std::span<const double>;

/// The layout of float32 or float64, and what is fitted for it.
struct Format {
  DType dtype, bits;
  int fraction_bits, bias;
  double ln2_high, ln2_low;  ///< The first is so short that its product with any exponent is exact.
  Coefficients log_tail, sin, cos;

  /// The digits of 1 / (2 pi), their width, and how many of them one argument of sin or cos needs.
  Coefficients turn_digits;
  int digit_bits, digits_needed;

  /// Adding this rounds a small number to an integer, which is then in the low bits of the sum.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }
  Expr real(double value) const { return constant(dtype, value); }
  Expr bits_of(double value) const { return bitcast(bits, real(value)); }
  /// The power of two whose biased exponent is in the low bits of `exponent`; 0 if they are 0.
  Expr power_of_two(const Expr& exponent) const { return bitcast(dtype, exponent << fraction_bits); }
};

// clang-format off
constexpr Format float32 = {DType::Float32, DType::UInt32, 23, 127, 0x1.62e4p-1, 0x1.7f7d1cp-20,
                            log_tail_float32, sin_float32, cos_float32, turn_digits_float32, 29, 4};
constexpr Format float64 = {DType::Float64, DType::UInt64, 52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33,
                            log_tail_float64, sin_float64, cos_float64, turn_digits_float64, 53, 5};
// clang-format on

const Format& format_of(const Expr& x) { return x.dtype() == DType::Float32 ? float32 : float64; }

Expr polynomial(Coefficients coefficients, const Expr& t) {
  Expr result = constant(t.dtype(), coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) result = fma(result, t, constant(t.dtype(), coefficients[i]));
  return result;
}

Expr clamped(const Expr& x, double low, double high) { return minimum(maximum(x, low), high); }

/// The exact sum of two float64 values, for twice their precision.
struct Wide {
  Expr high, low = 0.0;
};

Wide exact_sum(const Expr& a, const Expr& b) {
  const Expr sum = a + b, b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}

/// Two halves of 26 bits each.
Wide halves(const Expr& x) {
  const Expr high = bitcast(DType::Float64, (bitcast(DType::UInt64, x) + (1 << 26)) >> 27 << 27);
  return {high, x - high};
}

Wide exact_product(const Expr& a, const Expr& b) {
  const Wide x = halves(a), y = halves(b);
  const Expr product = a * b;
  return {product, fma(x.low, y.low, fma(x.low, y.high, fma(x.high, y.low, fma(x.high, y.high, -product))))};
}

Wide operator+(const Wide& a, const Wide& b) {
  const Wide sum = exact_sum(a.high, b.high);
  return {sum.high, sum.low + (b.low == Expr(0.0) ? a.low : a.low + b.low)};
}

Wide operator*(const Wide& a, const Wide& b) {
  const Wide product = exact_product(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

// The exponential.

/// The square of exp(x / 2) = 2^n exp(r / 2). The root is a normal number whenever the result is neither 0 nor
/// infinite, so the last multiplication alone gives overflow and gradual underflow.
Expr exp_float32(const Expr& argument) {
  const Format& f = float32;
  const Expr x = clamped(argument, -176, 100);  // At -176 the scale is exactly 0, and nothing is ever subnormal.
  const Expr rounder = f.real(f.rounder() + f.bias);
  const Expr shifted = fma(x, f.real(std::numbers::log2e / 2), rounder), n = shifted - rounder;
  const Expr r = fma(n, f.real(-2 * f.ln2_low), fma(n, f.real(-2 * f.ln2_high), x));
  const Expr root = polynomial(root_exp_float32, r) * f.power_of_two(bitcast(f.bits, shifted));
  return root * root;
}

/// 2^n exp(r), with so little error before the last rounding that exact powers come out exact.
Expr exp_float64(const Wide& argument) {
  const Format& f = float64;
  const Expr x = clamped(argument.high, -1418, 720);  // At -1418 the scales are exactly 0.
  const Expr rounder = f.real(f.rounder() + 2 * f.bias);
  const Expr shifted = fma(x, std::numbers::log2e, rounder), n = shifted - rounder;
  const Wide r = exact_sum(fma(n, -f.ln2_high, x), fma(n, -f.ln2_low, argument.low));
  const Wide head = exact_sum(1.0, r.high);
  const Expr tail = fma(r.high * r.high, polynomial(exp_tail_float64, r.high), fma(r.low, head.high, head.low));

  const Expr exponent = bitcast(f.bits, shifted), half = exponent >> 1;
  return (head.high + tail) * f.power_of_two(half) * f.power_of_two(exponent - half);
}

// The logarithm: log(1 + u) = 2 atanh(s), where s = u / (2 + u).

/// A positive, finite number as 2^exponent (1 + u), where 1 + u lies in [sqrt(1/2), sqrt(2)).
struct Decomposed {
  Expr exponent, u;
};

Decomposed decompose(const Expr& x) {
  const Format& f = format_of(x);
  const double unit = std::ldexp(1.0, f.fraction_bits);
  const Expr subnormal = x < std::ldexp(1.0, 1 - f.bias);
  const Expr start = f.bits_of(std::numbers::sqrt2 / 2);
  const Expr bits = bitcast(f.bits, x * select(subnormal, f.real(unit), f.real(1))) + (f.bits_of(1) - start);
  const Expr biased = bitcast(f.dtype, bits >> f.fraction_bits | f.bits_of(unit));
  const Expr fraction = bits & ((int64_t{1} << f.fraction_bits) - 1);
  return {biased - select(subnormal, f.real(unit + f.bias + f.fraction_bits), f.real(unit + f.bias)),
          bitcast(f.dtype, fraction + start) - 1};
}

/// `logarithm` where `x` is positive and finite, and else what log(x) is there.
Expr with_log_limits(const Expr& x, const Expr& logarithm) {
  const Format& f = format_of(x);
  const Expr not_positive = select(eq(x, 0), lowest(f.dtype), f.real(NAN));
  return select(x > 0, select(x < highest(f.dtype), logarithm, x), not_positive);
}

Expr logarithm(const Expr& x) {
  const Format& f = format_of(x);
  const auto [exponent, u] = decompose(x);
  const Expr s = u / (u + 2), t = s * s;
  // Writing 2 s as u - s u leaves the leading term exact.
  const Expr correction = fma(t, fma(t, polynomial(f.log_tail, t), f.real(2.0 / 3)), -u);
  const Expr small = fma(s, correction, exponent * f.ln2_low) + u;
  return with_log_limits(x, fma(exponent, f.real(f.ln2_high), small));
}

/// To about 64 bits, since `pow` multiplies the error by up to 745.
Wide wide_logarithm(const Expr& x) {
  const auto [exponent, u] = decompose(x);
  const Wide divisor = exact_sum(2.0, u);
  const Expr quotient = u / divisor.high;
  const Wide back = Wide{quotient} * divisor;
  const Wide s = {quotient, ((u - back.high) - back.low) / divisor.high}, t = s * s;

  const Wide two_thirds = {2.0 / 3, 0x1p-53 / 3};
  const Wide cubic = s * t * (two_thirds + Wide{t.high * polynomial(float64.log_tail, t.high)});
  const Wide sum = Wide{exponent * float64.ln2_high, exponent * float64.ln2_low} + Wide{s.high * 2, s.low * 2} + cubic;
  const Wide result = exact_sum(sum.high, sum.low);
  return {with_log_limits(x, result.high), result.low};
}

// Powers.

/// exp(y log x) for x >= 0. A float32 is computed in float64.
Expr power_of_magnitude(const Expr& x, const Expr& exponent) {
  // Beyond this limit only 1 has a finite, non-zero power, and infinity times log(1) would be NaN.
  const Expr y = cast(DType::Float64, clamped(exponent, -0x1p70, 0x1p70));
  if (x.dtype() == DType::Float32) return cast(x.dtype(), exp_float64({y * logarithm(cast(DType::Float64, x))}));
  const Wide product = Wide{y} * wide_logarithm(x);
  return exp_float64({product.high, select(abs(product.high) < 1000, product.low, 0.0)});
}

Expr power(const Expr& x, const Expr& y) {
  const Format& f = format_of(x);
  if (y == f.real(-1)) return f.real(1) / x;
  if (y == f.real(1)) return x;
  if (y == f.real(2)) return x * x;
  if (y == f.real(3)) return x * x * x;

  const Expr whole = eq(floor(y), y), odd = whole & ne(floor(y * 0.5), y * 0.5);
  const Expr sign = select(odd, bitcast(f.bits, x) & f.bits_of(-0.0), f.bits_of(0));
  const Expr value = bitcast(f.dtype, bitcast(f.bits, power_of_magnitude(abs(x), y)) | sign);
  const Expr complex = (x < 0) & (x > lowest(f.dtype)) & !whole;
  return select(eq(x, 1) | eq(y, 0), f.real(1), select(complex, f.real(NAN), value));
}

// Tanh and erf.

/// x P(x^2) / Q(x^2). Past `end` the ratio is frozen, so the product grows until the last clamp makes it exactly 1.
Expr saturating(const Expr& x, Coefficients numerator, Coefficients denominator, double end) {
  const Expr t = minimum(x * x, end);
  return clamped(x * (polynomial(numerator, t) / polynomial(denominator, t)), -1, 1);
}

// Sine and cosine.

/// x / (2 pi) less some integer, by Payne and Hanek's method: the leading digits of 1 / (2 pi) only add whole turns to
/// a large argument, so they are shifted out, by selects in place of a table.
Wide turns(const Expr& argument) {
  const Format& f = format_of(argument);
  Expr x = cast(DType::Float64, argument);
  Exprs digits(f.turn_digits.begin(), f.turn_digits.end());
  for (size_t step = std::bit_floor(digits.size() - f.digits_needed); step > 0; step /= 2) {
    const int shift = static_cast<int>(step) * f.digit_bits;
    const Expr large = abs(x) >= std::ldexp(1.0, f.fraction_bits + shift);
    x = select(large, x * std::ldexp(1.0, -shift), x);
    for (size_t i = 0; i + step < digits.size(); ++i) digits[i] = select(large, digits[i + step], digits[i]);
  }

  Wide sum;
  const auto add = [&](const Expr& term) {
    const Wide fraction = {term - round(term)};
    sum = sum.high.defined() ? sum + fraction : fraction;
  };
  for (int i = 0; i < f.digits_needed; ++i) {
    const Wide product = exact_product(x, digits[i] * std::ldexp(1.0, -f.digit_bits * (i + 1)));
    add(product.high);
    if (f.dtype == DType::Float64) add(product.low);  // A float32 times one of its digits is exact.
  }
  return sum;
}

/// sin(x + quarters * pi / 2)
Expr sine(const Expr& x, int quarters) {
  const Format& f = format_of(x);
  const Wide angle = turns(x);
  const Expr n = round(angle.high * 4);
  const Expr r = cast(f.dtype, (fma(n, -0.25, angle.high) + angle.low) * (2 * std::numbers::pi)), t = r * r;
  const Expr quadrant = bitcast(f.bits, cast(f.dtype, n) + (f.rounder() + quarters));
  const Expr value = select(eq(quadrant & 1, 0), fma(r * t, polynomial(f.sin.subspan(1), t), r), polynomial(f.cos, t));
  const Expr result = select(eq(quadrant & 2, 0), value, -value);
  return quarters == 0 ? select(abs(x) < 0x1p-27, x, result) : result;
}

Expr bits32(int64_t value) { return integer_constant(DType::UInt32, value); }

}  // namespace

Expr lower_math(const Expr& e) {
  const bool single = e.dtype() == DType::Float32;
  if (!single && e.dtype() != DType::Float64) return e;
  switch (e.op()) {
    case Op::Exp: return single ? exp_float32(e.arg(0)) : exp_float64({e.arg(0)});
    case Op::Log: return logarithm(e.arg(0));
    case Op::Pow: return power(e.arg(0), e.arg(1));
    case Op::Sin: return sine(e.arg(0), 0);
    case Op::Cos: return sine(e.arg(0), 1);
    case Op::Tanh:
      return single ? saturating(e.arg(0), tanh_float32_numerator, tanh_float32_denominator, tanh_float32_end)
                    : saturating(e.arg(0), tanh_float64_numerator, tanh_float64_denominator, tanh_float64_end);
    case Op::Erf:
      return single ? saturating(e.arg(0), erf_float32_numerator, erf_float32_denominator, erf_float32_end)
                    : saturating(e.arg(0), erf_float64_numerator, erf_float64_denominator, erf_float64_end);
    default: return e;
  }
}

Expr half_bits_to_float(DType half, const Expr& bits) {
  const Expr wide = cast(DType::UInt32, bits);
  if (half == DType::BFloat16) return bitcast(DType::Float32, wide << 16);

  // The exponent's bias grows by 112. A subnormal is made as 2^-14 more than it is.
  const Expr magnitude = wide & 0x7fff, aligned = magnitude << 13;
  const Expr subnormal = bitcast(DType::UInt32, bitcast(DType::Float32, aligned + (113 << 23)) - 0x1p-14);
  const Expr normal = aligned + select(magnitude < 0x7c00, bits32(112 << 23), bits32(224 << 23));
  return bitcast(DType::Float32, select(magnitude < 0x400, subnormal, normal) | (wide & 0x8000) << 16);
}

Expr float_to_half_bits(DType half, const Expr& value) {
  const auto shift_to_nearest_even = [](const Expr& x, int count) {
    return (x + ((1 << (count - 1)) - 1) + (x >> count & 1)) >> count;
  };
  const Expr bits = bitcast(DType::UInt32, value);
  if (half == DType::BFloat16) {
    return cast(DType::UInt16, select(is_nan(value), bits >> 16 | 0x40, shift_to_nearest_even(bits, 16)));
  }

  // Beside 0.5, float32 has the spacing of float16's subnormals, so the addition rounds.
  const Expr magnitude = abs(value);
  const Expr subnormal = bitcast(DType::UInt32, magnitude + 0.5) - float32.bits_of(0.5);
  const Expr normal = minimum(shift_to_nearest_even((bits & 0x7fffffff) - (112 << 23), 13), 0x7c00);
  const Expr result = select(is_nan(value), bits32(0x7e00), select(magnitude < 0x1p-14, subnormal, normal));
  return cast(DType::UInt16, result | (bits >> 16 & 0x8000));
}

}  // namespace tenfold
