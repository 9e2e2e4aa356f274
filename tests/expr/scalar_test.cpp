#include "expr/scalar.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/lists.h"

namespace tenfold {
namespace {

using enum DType;

int64_t on_integers(Op op, DType dtype, const std::vector<int64_t>& args) {
  return evaluate(op, dtype, mapped(args, [&](int64_t x) { return Scalar::of_integer(dtype, x); })).integer;
}

double on_reals(Op op, DType dtype, const std::vector<double>& args) {
  return evaluate(op, dtype, mapped(args, [&](double x) { return Scalar::of_real(dtype, x); })).real;
}

TEST(Scalar, IntegersWrap) {
  EXPECT_EQ(on_integers(Op::Add, Int8, {127, 1}), -128);
  EXPECT_EQ(on_integers(Op::Sub, UInt16, {0, 1}), 65535);
  EXPECT_EQ(on_integers(Op::Mul, Int64, {INT64_MAX, 2}), -2);
  EXPECT_EQ(on_integers(Op::Abs, Int32, {INT32_MIN}), INT32_MIN);
  EXPECT_EQ(on_integers(Op::Div, Int64, {INT64_MIN, -1}), INT64_MIN);
  EXPECT_EQ(on_integers(Op::Mod, Int64, {INT64_MIN, -1}), 0);
}

TEST(Scalar, DivisionRoundsDownAndIsZeroForZero) {
  for (int64_t a = -9; a <= 9; ++a) {
    for (int64_t b = -4; b <= 4; ++b) {
      const int64_t quotient = b == 0 ? 0 : std::floor(static_cast<double>(a) / b);
      EXPECT_EQ(on_integers(Op::Div, Int16, {a, b}), quotient);
      EXPECT_EQ(on_integers(Op::Mod, Int16, {a, b}), b == 0 ? 0 : a - quotient * b);
    }
  }
}

TEST(Scalar, UInt64IsUnsigned) {
  EXPECT_EQ(on_integers(Op::Div, UInt64, {-1, 2}), INT64_MAX);
  EXPECT_EQ(on_integers(Op::Max, UInt64, {-1, 2}), -1);
  EXPECT_EQ(evaluate(Op::Cast, Float64, std::vector{Scalar{UInt64, -1}}).real, 0x1p64);
}

TEST(Scalar, LongShiftsGoOneBitAtATime) {
  EXPECT_EQ(on_integers(Op::Shl, UInt8, {1, 8}), 0);
  EXPECT_EQ(on_integers(Op::Shl, Int64, {1, 64}), 0);
  EXPECT_EQ(on_integers(Op::Shr, Int32, {-5, 100}), -1);
  EXPECT_EQ(on_integers(Op::Shr, UInt64, {-1, 64}), 0);
}

TEST(Scalar, CastsFromFloatsTruncateAndSaturate) {
  EXPECT_EQ(Scalar::of_real(Int8, -1.9).integer, -1);
  EXPECT_EQ(Scalar::of_real(Int8, -1e9).integer, -128);
  EXPECT_EQ(Scalar::of_real(UInt8, -3).integer, 0);
  EXPECT_EQ(Scalar::of_real(Int64, 0x1p63).integer, INT64_MAX);
  EXPECT_EQ(Scalar::of_real(UInt64, 0x1p63).integer, INT64_MIN);
  EXPECT_EQ(Scalar::of_real(Int32, NAN).integer, 0);
  EXPECT_EQ(Scalar::of_real(Bool, NAN).integer, 1);
}

TEST(Scalar, FloatsRoundOnceToTheirType) {
  EXPECT_EQ(on_reals(Op::Add, Float32, {0x1p24, 1}), 0x1p24);
  EXPECT_EQ(on_reals(Op::Fma, Float32, {1 + 0x1p-12, 1 + 0x1p-12, -1}), 0x1p-11 + 0x1p-24);
  EXPECT_EQ(Scalar::of_integer(Float32, (int64_t{1} << 60) + (int64_t{1} << 36) + 1).real, 0x1p60 + 0x1p37);
  EXPECT_EQ(Scalar::of_real(Float16, 2049).real, 2048);
  EXPECT_EQ(Scalar::of_real(Float16, 65519.9).real, 65504);
  EXPECT_EQ(Scalar::of_real(Float16, 65520).real, INFINITY);
  EXPECT_EQ(Scalar::of_real(Float16, 0x1p-25).real, 0);
  EXPECT_EQ(Scalar::of_real(BFloat16, 259).real, 260);
  EXPECT_EQ(on_reals(Op::Round, Float32, {2.5}), 2);
}

TEST(Scalar, ANanWinsMinAndMax) {
  for (const Op op : {Op::Min, Op::Max}) {
    EXPECT_TRUE(std::isnan(on_reals(op, Float32, {NAN, 1})));
    EXPECT_TRUE(std::isnan(on_reals(op, Float32, {1, NAN})));
  }
}

TEST(Scalar, EveryHalfSurvivesMemory) {
  for (const DType half : {Float16, BFloat16}) {
    for (int pattern = 0; pattern < 65536; ++pattern) {
      const uint16_t bits = pattern;
      const Scalar value = Scalar::read(half, &bits);
      uint16_t written = 0;
      Scalar::of_real(half, value.real).write(&written);
      ASSERT_TRUE(std::isnan(value.real) ? std::isnan(Scalar::read(half, &written).real) : written == bits) << bits;
    }
  }
}

}  // namespace
}  // namespace tenfold
