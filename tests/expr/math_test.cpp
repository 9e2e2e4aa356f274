// Evaluates the lowered math functions against libm in long double. With --gtest_output=json, each test records the
// greatest error that it met.
#include "expr/math.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "expr/print.h"
#include "expr/walk.h"
#include "graph/evaluator.h"
#include "helpers/random.h"

namespace tenfold {
namespace {

using enum DType;

static_assert(LDBL_MANT_DIG > DBL_MANT_DIG);

/// A formula in up to two variables.
class Function {
 public:
  Function(DType dtype, const std::function<Expr(const Expr&, const Expr&)>& formula) {
    const Exprs arguments = {variable(dtype, "x"), variable(dtype, "y")};
    arguments_ = evaluator_.declare(arguments);
    result_ = evaluator_.add(formula(arguments[0], arguments[1]));
  }

  Scalar operator()(const Scalar& x, const Scalar& y = {}) {
    evaluator_.set(arguments_[0], x);
    evaluator_.set(arguments_[1], y);
    return evaluator_.get(result_);
  }

 private:
  Evaluator evaluator_;
  Evaluator::Registers arguments_;
  Evaluator::Register result_;
};

Expr lowered(Op op, const Expr& x, const Expr& y) {
  return lower_math(make(op, op == Op::Pow ? Exprs{x, y} : Exprs{x}));
}

Expr without_fma(const Expr& e) {
  return Rewriter([](const Expr& x) { return x.op() == Op::Fma ? x.arg(0) * x.arg(1) + x.arg(2) : x; })(e);
}

long double reference(Op op, long double x, long double y) {
  switch (op) {
    case Op::Exp: return std::exp(x);
    case Op::Log: return std::log(x);
    case Op::Tanh: return std::tanh(x);
    case Op::Erf: return std::erf(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    default: return std::pow(x, y);
  }
}

/// Infinite unless NaNs, infinities and the signs of zeros agree.
double ulps(DType dtype, double actual, long double exact) {
  const double rounded = Scalar::of_real(dtype, static_cast<double>(exact)).real;
  if (std::isnan(rounded) || std::isnan(actual)) return std::isnan(rounded) && std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(rounded)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : INFINITY;
  const int exponent =
      dtype == Float32 ? std::max(std::ilogb(exact), -126) - 23 : std::max(std::ilogb(exact), -1022) - 52;
  return static_cast<double>(std::ldexp(std::abs(actual - exact), -exponent));
}

std::vector<double> special_values() {
  // With the limits of exp, and the float32 and float64 that lie nearest to a multiple of pi / 2.
  std::vector<double> values = {0,
                                0.5,
                                1,
                                2,
                                3,
                                4,
                                2e-10,
                                1e30,
                                FLT_TRUE_MIN,
                                FLT_MIN,
                                FLT_MAX,
                                DBL_TRUE_MIN,
                                DBL_MIN,
                                DBL_MAX,
                                88.72283,
                                88.72284,
                                103.9,
                                176,
                                709.78,
                                709.79,
                                745.1,
                                1418,
                                0x1p24 - 1,
                                0x1p53 - 1,
                                16367173 * 0x1p72,
                                6381956970095103 * 0x1p797,
                                INFINITY,
                                NAN};
  for (int k = 1; k <= 8; ++k) values.push_back(k * std::numbers::pi / 2);
  for (const double value : std::vector(values)) values.push_back(-value);
  return values;
}

/// Of every magnitude, but mostly of those where the functions vary.
double random_argument(Random& random, DType dtype) {
  const int range = dtype == Float32 ? 150 : 1075;
  switch (random.between(0, 3)) {
    case 0: return std::ldexp(random.real(-1, 1), random.between(-range, range));
    case 1: return random.real(-0.7, 0.7) * range;
    case 2: return 1 + std::ldexp(random.real(-1, 1), random.between(-20, 0));
    default: return random.real(-10, 10);
  }
}

struct Bound {
  Op op;
  DType dtype;
  double fused, unfused;
};

class MathAccuracy : public testing::TestWithParam<std::tuple<Bound, bool>> {};

TEST_P(MathAccuracy, IsWithinItsBound) {
  const Bound bound = std::get<0>(GetParam());
  const bool fused = std::get<1>(GetParam()), binary = bound.op == Op::Pow;
  Function function(bound.dtype, [&](const Expr& x, const Expr& y) {
    return fused ? lowered(bound.op, x, y) : without_fma(lowered(bound.op, x, y));
  });
  double worst = 0;
  const auto check = [&](double first, double second) {
    const Scalar x = Scalar::of_real(bound.dtype, first), y = Scalar::of_real(bound.dtype, second);
    const double actual = function(x, y).real, error = ulps(bound.dtype, actual, reference(bound.op, x.real, y.real));
    EXPECT_LE(error, fused ? bound.fused : bound.unfused) << fmt::format("({}, {}) gave {}", x.real, y.real, actual);
    worst = std::max(worst, error);
  };

  for (const double x : special_values()) {
    for (const double y : binary ? special_values() : std::vector{0.0}) check(x, y);
  }
  for_each_seed(20, [&](Random& random) {
    for (int i = 0; i < 1000 && !HasFailure(); ++i) {
      const double x = random_argument(random, bound.dtype), other = random_argument(random, bound.dtype);
      check(x, random.pick({other, std::round(other), other / std::log(std::abs(x))}));
    }
  });
  RecordProperty("ulps", fmt::format("{:.2f}", worst));
}

constexpr Bound bounds[] = {
    {Op::Exp, Float32, 3, 3.5},     {Op::Log, Float32, 1.5, 1.5}, {Op::Tanh, Float32, 6, 7},
    {Op::Erf, Float32, 7, 8},       {Op::Sin, Float32, 2, 2},     {Op::Cos, Float32, 2, 2},
    {Op::Pow, Float32, 0.51, 0.51}, {Op::Exp, Float64, 1, 1},     {Op::Log, Float64, 1.5, 1.5},
    {Op::Tanh, Float64, 9, 10},     {Op::Erf, Float64, 10, 12},   {Op::Sin, Float64, 3, 3},
    {Op::Cos, Float64, 3, 3},       {Op::Pow, Float64, 1.5, 1.5},
};

INSTANTIATE_TEST_SUITE_P(Math, MathAccuracy, testing::Combine(testing::ValuesIn(bounds), testing::Bool()),
                         [](const auto& test) {
                           const Bound& bound = std::get<0>(test.param);
                           return fmt::format("{}_{}_{}", name_of(bound.op), bound.dtype,
                                              std::get<1>(test.param) ? "fused" : "unfused");
                         });

double lowered_at(Op op, DType dtype, double x, double y = 0) {
  Function function(dtype, [&](const Expr& a, const Expr& b) { return lowered(op, a, b); });
  return function(Scalar::of_real(dtype, x), Scalar::of_real(dtype, y)).real;
}

TEST(Math, FamiliarValuesAreExact) {
  for (const DType dtype : {Float32, Float64}) {
    EXPECT_EQ(lowered_at(Op::Exp, dtype, 0), 1);
    EXPECT_EQ(lowered_at(Op::Cos, dtype, 0), 1);
    EXPECT_EQ(lowered_at(Op::Sin, dtype, std::numbers::pi / 2), 1);
    EXPECT_EQ(lowered_at(Op::Tanh, dtype, -20), -1);
    EXPECT_EQ(lowered_at(Op::Erf, dtype, 6), 1);
    for (int base = -10; base <= 10; ++base) {
      for (int exponent = 0; exponent <= 7; ++exponent) {
        EXPECT_EQ(lowered_at(Op::Pow, dtype, base, exponent), std::pow(base, exponent));
      }
    }
  }
}

TEST(Math, ExpOfAMaskNeverPassesThroughSubnormals) {
  for (const DType dtype : {Float32, Float64}) {
    const Expr x = variable(dtype, "x");
    for (const Expr& step : subexpressions({lower_math(exp(x))})) {
      for (const double mask : {-1e4, -1e9, double{-FLT_MAX}, double{-INFINITY}}) {
        const double value = substitute(step, {{x, constant(dtype, mask)}})->real;
        EXPECT_TRUE(value == 0 || std::abs(value) >= (dtype == Float32 ? FLT_MIN : DBL_MIN)) << to_string(step);
      }
    }
    EXPECT_EQ(lowered_at(Op::Exp, dtype, -1e4), 0);
  }
}

TEST(Math, EpilogueFunctionsStayShort) {
  const Expr x = variable(Float32, "x");
  const auto instructions = [](const Expr& e) {
    return std::ranges::count_if(subexpressions({lower_math(e)}),
                                 [](const Expr& step) { return !step->args.empty() && step.op() != Op::Bitcast; });
  };
  EXPECT_EQ(instructions(exp(x)), 15);
  EXPECT_EQ(instructions(tanh(x)), 14);
  EXPECT_EQ(instructions(erf(x)), 16);
}

TEST(Math, SmallConstantPowersAreProducts) {
  const Expr x = variable(Float32, "x");
  EXPECT_EQ(lower_math(pow(x, 2)), x * x);
  EXPECT_EQ(lower_math(pow(x, 3)), x * x * x);
  EXPECT_EQ(lower_math(pow(x, -1)), 1 / x);
}

TEST(Math, HalvesConvertAsScalarsDo) {
  for (const DType half : {Float16, BFloat16}) {
    Function widen(UInt16, [&](const Expr& bits, const Expr&) { return half_bits_to_float(half, bits); });
    Function narrow(Float32, [&](const Expr& value, const Expr&) { return float_to_half_bits(half, value); });
    const auto value_of = [&](uint16_t bits) { return Scalar::read(half, &bits).real; };
    const auto same = [](double a, double b) { return ulps(Float64, a, b) == 0; };
    for (int bits = 0; bits < 65536; ++bits) {
      ASSERT_TRUE(same(widen({UInt16, bits}).real, value_of(bits))) << bits;
      const float value = value_of(bits), tie = (value_of(bits) + value_of(bits + 1)) / 2;
      for (const float x : {value, tie, std::nextafter(tie, 0.f), std::nextafter(tie, 2 * tie), value * 4099}) {
        ASSERT_TRUE(same(value_of(narrow({Float32, 0, x}).integer), Scalar::of_real(half, x).real)) << x;
      }
    }
  }
}

}  // namespace
}  // namespace tenfold
