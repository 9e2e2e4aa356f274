// Compiled equals interpreted, for each operation on each type, at every pair of awkward values.
#include <gtest/gtest.h>
#include <tenfold/error.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "expr/print.h"
#include "graph/formula.h"
#include "helpers/c_model.h"
#include "helpers/compiled.h"
#include "helpers/opencl.h"

namespace tenfold {
namespace {

using enum DType;

const std::vector all_types = {Bool,   Int8,   Int16,   Int32,    Int64,   UInt8,  UInt16,
                               UInt32, UInt64, Float16, BFloat16, Float32, Float64};

std::vector<Scalar> awkward_values(DType dtype) {
  std::vector<Scalar> values;
  for (const double x : {0.0,
                         1e-40,
                         1e-6,
                         0.5,
                         1.0,
                         2.0,
                         2.5,
                         3.0,
                         7.0,
                         8.0,
                         31.0,
                         32.0,
                         64.0,
                         88.5,
                         300.0,
                         0x1p31,
                         0x1p63,
                         1e30,
                         double{INFINITY},
                         double{NAN}}) {
    for (const double value : {x, -x}) values.push_back(Scalar::of_real(dtype, value));
  }
  return values;
}

Exprs operations_on(const Expr& x, const Expr& y) {
  Exprs all = {minimum(x, y), maximum(x, y), eq(x, y), ne(x, y), x < y, x <= y, select(x < y, y, x)};
  for (const DType dtype : all_types) all.push_back(cast(dtype, x));
  if (!is_float(x.dtype())) all = joined(all, {!x, x & y, x | y, x ^ y});
  if (x.dtype() == Bool) return all;
  all = joined(all, {x + y, x - y, x * y, x / y, x / 3, -x, abs(x), minimum(x, 6), maximum(x, 0), maximum(0, x)});
  if (is_integer(x.dtype())) return joined(all, {x % y, x % 3, x / 4, x % 4, x << y, x >> y});
  return joined(all,
                {sqrt(x), floor(x), ceil(x), round(x), exp(x), log(x), tanh(x), erf(x), sin(x), cos(x), pow(x, y)});
}

bool agrees(Op op, const Scalar& actual, const Scalar& expected) {
  if (!is_float(expected.dtype)) return actual.integer == expected.integer;
  if (std::isnan(expected.real)) return std::isnan(actual.real);
  // Either zero may win a tie.
  if (actual.real == expected.real)
    return op == Op::Min || op == Op::Max || std::signbit(actual.real) == std::signbit(expected.real);
  const bool approximate = op >= Op::Exp && op <= Op::Pow;
  const double tolerance = is_half(expected.dtype) ? 0x1p-7 : expected.dtype == Float32 ? 0x1p-20 : 0x1p-48;
  const double least_normal = expected.dtype == Float64 ? 0x1p-1022 : 0x1p-126;
  return approximate &&
         std::abs(actual.real - expected.real) / std::max(std::abs(expected.real), least_normal) <= tolerance;
}

class ScalarOperations : public testing::TestWithParam<DType> {
 protected:
  ScalarOperations() {
    for (int64_t p = 0; p < pairs; ++p) {
      xs.set(p, values[p / std::ssize(values)]);
      ys.set(p, values[p % std::ssize(values)]);
    }
  }

  void expect_agreement(const std::vector<HostArray>& actual, const std::vector<HostArray>& expected,
                        const std::string& target) const {
    for (size_t f = 0; f < formulas.size(); ++f) {
      int64_t p = 0;
      while (p < pairs && agrees(formulas[f].op(), actual[f].at(p), expected[f].at(p))) ++p;
      EXPECT_EQ(p, pairs) << fmt::format("on {}, {} is {} and not {} for x = {}, y = {}", target, formulas[f],
                                         constant(actual[f].at(p)), constant(expected[f].at(p)), constant(xs.at(p)),
                                         constant(ys.at(p)));
    }
  }

  std::vector<Scalar> values = awkward_values(GetParam());
  int64_t pairs = std::ssize(values) * std::ssize(values);
  HostArray xs = HostArray::zeros(GetParam(), {pairs}), ys = HostArray::zeros(GetParam(), {pairs});
  Feed feed = {{"x", xs}, {"y", ys}};
  Tensor x = placeholder({pairs}, GetParam(), "x"), y = placeholder({pairs}, GetParam(), "y");
  Expr i = axis(pairs);
  Exprs formulas = operations_on(x(i), y(i));
};

TEST_P(ScalarOperations, CompileToWhatTheyMean) {
  const Graph graph({x, y}, mapped(formulas, [&](const Expr& e) { return compute(with_new_axes({{i}, {e}}))[0]; }));
  const auto expected = interpret(graph, feed);
  for (const std::string& target : joined(runnable_targets(), {c_compilers[static_cast<int>(GetParam()) % 2]})) {
    const auto actual =
        contains(c_compilers, target) ? CModel(graph, target).run(feed) : run(compile(graph, {.target = target}), feed);
    expect_agreement(actual, expected, target);
  }
}

TEST_P(ScalarOperations, MeanTheSameInOpenCL) {
  // One kernel for all, since PoCL is slow to build each.
  const Graph graph({x, y}, compute(with_new_axes({{i}, formulas})));
  try {
    expect_agreement(run(compile(graph, {.target = gpu_target()}), feed), interpret(graph, feed), gpu_target());
  } catch (const Unsupported& error) {
    if (std::getenv("CI") != nullptr || std::strstr(error.what(), " installed") == nullptr) throw;
    GTEST_SKIP() << error.what();
  }
}

INSTANTIATE_TEST_SUITE_P(Driver, ScalarOperations, testing::ValuesIn(all_types),
                         [](const auto& test) { return std::string(name_of(test.param)); });

}  // namespace
}  // namespace tenfold
