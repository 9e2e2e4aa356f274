#include "expr/print.h"

#include <gtest/gtest.h>

#include <cmath>

#include "helpers/random.h"

namespace tenfold {
namespace {

TEST(PrintExpr, UsesParenthesesOnlyWhereTheyMatter) {
  const Expr a = variable(DType::Float32, "a"), b = variable(DType::Float32, "b"), c = variable(DType::Float32, "c");
  EXPECT_EQ(to_string(a + b + c), "a + b + c");
  EXPECT_EQ(to_string(a + (b + c)), "a + (b + c)");
  EXPECT_EQ(to_string((a - b) * c - a / b), "(a - b) * c - a / b");
  EXPECT_EQ(to_string(-(a * b)), "-(a * b)");
  EXPECT_EQ(to_string(select(ne(a, b) | (a < 2), exp(a), cast(DType::Float32, b <= c))),
            "select(a != b || a < 2.0, exp(a), float32(b <= c))");
}

TEST(PrintExpr, SubtractsNegativeTerms) {
  const Expr i = dim("i"), n = dim("n");
  EXPECT_EQ(to_string(n - i - 1), "n - i - 1");
  EXPECT_EQ(to_string(3 - i), "3 - i");
  EXPECT_EQ(to_string(-(i / 4)), "-(i / 4)");
  EXPECT_EQ(to_string(-i - 1), "-i - 1");
  EXPECT_EQ(to_string(Exprs{n, 384}), "[n, 384]");
}

TEST(PrintExpr, FloatsRoundTrip) {
  EXPECT_EQ(to_string(Expr(0.1f)), "0.1");
  EXPECT_EQ(to_string(Expr(-0.0)), "-0.0");
  EXPECT_EQ(to_string(highest(DType::UInt64)), "18446744073709551615");
  for_each_seed(200, [](Random& random) {
    const double value = std::ldexp(random.real(-1, 1), random.between(-100, 100));
    EXPECT_EQ(std::stod(to_string(Expr(value))), value);
    EXPECT_EQ(std::stof(to_string(Expr(static_cast<float>(value)))), static_cast<float>(value));
  });
}

TEST(PrintExpr, WritesLargeSharedPartsOnce) {
  Expr e = variable(DType::Float32, "t0");
  EXPECT_EQ(to_string(exp(e) * exp(e)), "exp(t0) * exp(t0)");
  for (int i = 0; i < 4; ++i) e = e * e;
  EXPECT_EQ(to_string(e), "t1 * t1 where t1 = t0 * t0 * (t0 * t0) * (t0 * t0 * (t0 * t0))");
  for (int i = 0; i < 500; ++i) e = e * e;
  EXPECT_LT(to_string(e).size(), 500 * 40);
}

TEST(PrintExpr, AsksForNames) {
  const Expr x = variable(DType::Float32, "x"), inner = exp(x);
  EXPECT_EQ(to_string(inner + x, {[&](const Expr& e) { return e == inner ? "y" : ""; }}), "y + x");
}

}  // namespace
}  // namespace tenfold
