#include "ops/transcendental.h"

#include <cmath>
#include <numbers>

#include "ops/pointwise.h"
#include "ops/scalar_functions.h"

namespace tenfold::ops {
namespace {

using std::numbers::ln2;

/// From here on, x * x + 1 is x * x in every float type.
constexpr double huge = 1e9;

Expr hyperbolic_cosine(const Expr& x) {
  const Expr root = exp(abs(x) * 0.5);  // exp(x) would overflow before its half does.
  return 0.5 * root * root + 0.5 / (root * root);
}

/// With x = 2^e m and m near 1, only the small log(m) has an error, so the powers of `base` give whole numbers.
Expr logarithm(const Expr& x, long double base) {
  const bool wide = x.dtype() == DType::Float64;
  const DType integer = wide ? DType::Int64 : DType::Int32;
  const int fraction_bits = wide ? 52 : 23;
  const Expr is_tiny = x < 0x1p-126;  // It may be subnormal.
  const Expr bits = bitcast(integer, select(is_tiny, x * 0x1p64, x));
  const Expr shift = (bits - bitcast(integer, constant(x.dtype(), std::numbers::sqrt2 / 2))) >> fraction_bits;
  const Expr m = select((x > 0) & (x < highest(x.dtype())), bitcast(x.dtype(), bits - (shift << fraction_bits)), x);
  const Expr e = cast(x.dtype(), select(is_tiny, shift - 64, shift));

  // The head of the logarithm of 2 is short enough for its product with e to be exact.
  const long double of_two = 1 / std::log2(base), head = std::round(of_two * 0x1p16) / 0x1p16;
  const Expr small = log(m) * static_cast<double>(1 / std::log(base)) + e * static_cast<double>(of_two - head);
  return e * static_cast<double>(head) + small;
}

}  // namespace

const Pointwise sqrt_op("sqrt", floats, [](Expr x) { return sqrt(x); });
Tensor sqrt(const Tensor& x) { return sqrt_op({x}); }

const Pointwise rsqrt_op("rsqrt", floats, [](Expr x) { return 1 / sqrt(x); });
Tensor rsqrt(const Tensor& x) { return rsqrt_op({x}); }

const Pointwise exp_op("exp", floats, [](Expr x) { return exp(x); });
Tensor exp(const Tensor& x) { return exp_op({x}); }

const Pointwise expm1_op("expm1", floats, [](Expr x) { return scalar::expm1(x); });
Tensor expm1(const Tensor& x) { return expm1_op({x}); }

const Pointwise log_op("log", floats, [](Expr x) { return log(x); });
Tensor log(const Tensor& x) { return log_op({x}); }

const Pointwise log2_op("log2", floats, [](Expr x) { return logarithm(x, 2); });
Tensor log2(const Tensor& x) { return log2_op({x}); }

const Pointwise log10_op("log10", floats, [](Expr x) { return logarithm(x, 10); });
Tensor log10(const Tensor& x) { return log10_op({x}); }

const Pointwise log1p_op("log1p", floats, [](Expr x) { return scalar::log1p(x); });
Tensor log1p(const Tensor& x) { return log1p_op({x}); }

const Pointwise erf_op("erf", floats, [](Expr x) { return erf(x); });
Tensor erf(const Tensor& x) { return erf_op({x}); }

const Pointwise sin_op("sin", floats, [](Expr x) { return sin(x); });
Tensor sin(const Tensor& x) { return sin_op({x}); }

const Pointwise cos_op("cos", floats, [](Expr x) { return cos(x); });
Tensor cos(const Tensor& x) { return cos_op({x}); }

const Pointwise tan_op("tan", floats, [](Expr x) { return sin(x) / cos(x); });
Tensor tan(const Tensor& x) { return tan_op({x}); }

const Pointwise arcsin_op("arcsin", floats, [](Expr x) { return scalar::arctan(x / sqrt((1 - x) * (1 + x))); });
Tensor arcsin(const Tensor& x) { return arcsin_op({x}); }

const Pointwise arccos_op("arccos", floats, [](Expr x) { return 2 * scalar::arctan(sqrt((1 - x) / (1 + x))); });
Tensor arccos(const Tensor& x) { return arccos_op({x}); }

const Pointwise arctan_op("arctan", floats, [](Expr x) { return scalar::arctan(x); });
Tensor arctan(const Tensor& x) { return arctan_op({x}); }

const Pointwise sinh_op("sinh", floats, [](Expr x) { return hyperbolic_cosine(x) * tanh(x); });
Tensor sinh(const Tensor& x) { return sinh_op({x}); }

const Pointwise cosh_op("cosh", floats, [](Expr x) { return hyperbolic_cosine(x); });
Tensor cosh(const Tensor& x) { return cosh_op({x}); }

const Pointwise tanh_op("tanh", floats, [](Expr x) { return tanh(x); });
Tensor tanh(const Tensor& x) { return tanh_op({x}); }

const Pointwise arcsinh_op("arcsinh", floats, [](Expr x) {
  const Expr a = abs(x);
  return scalar::with_sign_of(x, select(a > huge, log(a) + ln2, scalar::log1p(a + a * a / (1 + sqrt(1 + a * a)))));
});
Tensor arcsinh(const Tensor& x) { return arcsinh_op({x}); }

const Pointwise arccosh_op("arccosh", floats, [](Expr x) {
  const Expr above = x - 1;
  return select(x > huge, log(x) + ln2, scalar::log1p(above + sqrt(above) * sqrt(x + 1)));
});
Tensor arccosh(const Tensor& x) { return arccosh_op({x}); }

const Pointwise arctanh_op("arctanh", floats, [](Expr x) { return 0.5 * (scalar::log1p(x) - scalar::log1p(-x)); });
Tensor arctanh(const Tensor& x) { return arctanh_op({x}); }

}  // namespace tenfold::ops
