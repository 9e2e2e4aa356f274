#include "ops/transcendental.h"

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
