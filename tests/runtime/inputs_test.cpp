#include "runtime/inputs.h"

#include <gtest/gtest.h>
#include <tenfold/error.h>

#include <cstring>
#include <numeric>

#include "runtime/error_of.h"

namespace tenfold::runtime {
namespace {

using Sizes = std::vector<int64_t>;

class Inputs : public testing::Test {
 protected:
  Inputs() { std::iota(numbers.begin(), numbers.end(), 0.0F); }

  tenfold_input input(const char* name, const Sizes& shape, const Sizes& strides = {}) const {
    return {name,         numbers.data(), TENFOLD_FLOAT32,
            shape.size(), shape.data(),   strides.empty() ? nullptr : strides.data()};
  }
  std::string error(const std::vector<tenfold_input>& given) {
    return error_of<InvalidInput>([&] { binder.bind(given); });
  }
  /// The six elements that compiled code would see of `x`.
  std::vector<float> seen(const tenfold_input& x) {
    const auto* data = static_cast<const float*>(binder.bind(std::vector{x, input("y", {2})})[0].data);
    return {data, data + 6};
  }
  const void* address(const tenfold_input& x) { return binder.bind(std::vector{x, input("y", {x.shape[0]})})[0].data; }

  std::vector<float> numbers = std::vector<float>(64);
  const std::vector<TensorSpec> specs = {{"x", DType::Float32, {{-1, "n"}, {3}}},
                                         {"scale", DType::Float32, {{-1}}, 8, {5}},
                                         {"y", DType::Float32, {{-1, "n"}}}};
  InputBinder binder{specs, reinterpret_cast<const std::byte*>(numbers.data())};
};

TEST_F(Inputs, EachMistakeHasItsLine) {
  const std::string takes = "the model takes 'x', 'scale' (optional), 'y'";
  EXPECT_EQ(error({input("x", {2, 3})}), "input 'y' is missing; " + takes);
  EXPECT_EQ(error({input("z\n", {2})}), "unknown input 'z\\n'; " + takes);
  EXPECT_EQ(error({input(nullptr, {2, 3}), input("x", {2, 3})}), "input 'x' is given twice");
  EXPECT_EQ(error({input(nullptr, {}), input(nullptr, {}), input(nullptr, {})}),
            "too many inputs by position: got 3, but " + takes);
  EXPECT_EQ(error({input("x", {6})}), "input 'x' has shape [6], but the model takes [n, 3]: the rank is 1, not 2");
  EXPECT_EQ(error({input("x", {2, 4})}),
            "input 'x' has shape [2, 4], but the model takes [n, 3]: axis 1 has size 4, not 3");
  EXPECT_EQ(error({input("x", {-2, 3})}),
            "input 'x' has shape [-2, 3], but the model takes [n, 3]: axis 0 has a negative size");
  EXPECT_EQ(error({input("x", {INT64_MAX, 3})}), "an array of shape [9223372036854775807, 3] is too large");
  EXPECT_EQ(error({input("x", {2, 3}), input("y", {4})}),
            "dimension 'n' is 2 in input 'x' (axis 0) but 4 in input 'y' (axis 0)");
  EXPECT_EQ(error({{"x", nullptr, TENFOLD_INT64}}), "input 'x' has type int64, but the model takes float32");
  EXPECT_EQ(error({{"x", nullptr, 99}}), "input 'x' has an unsupported type, but the model takes float32");
}

TEST_F(Inputs, PositionsSkipAnOptionalInputWhichGetsItsDefault) {
  const Sizes x = {2, 3}, y = {2};
  const abi::Input* bound = binder.bind(std::vector{input(nullptr, x), input(nullptr, y)});
  EXPECT_EQ(bound[1].data, &numbers[2]);
  EXPECT_EQ(bound[1].shape[0], 5);
  EXPECT_EQ(bound[2].shape[0], 2);
}

TEST_F(Inputs, DenseOnesAreNotCopied) {
  EXPECT_EQ(address(input("x", {2, 3})), numbers.data());
  EXPECT_EQ(address(input("x", {2, 3}, {12, 4})), numbers.data());
  EXPECT_EQ(address(input("x", {1, 3}, {999, 4})), numbers.data());
}

TEST_F(Inputs, StridedOnesAreMadeDense) {
  EXPECT_EQ(seen(input("x", {2, 3}, {4, 8})), (std::vector<float>{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(seen(input("x", {2, 3}, {40, 4})), (std::vector<float>{0, 1, 2, 10, 11, 12}));
  EXPECT_EQ(seen(input("x", {2, 3}, {4, 0})), (std::vector<float>{0, 0, 0, 1, 1, 1}));
}

TEST_F(Inputs, UnalignedAndEmptyOnesGetUsableMemory) {
  const Sizes full = {2, 3}, empty = {0, 3};
  std::vector<char> shifted(25);
  std::memcpy(&shifted[1], numbers.data(), 24);
  tenfold_input x = input("x", full);
  x.data = &shifted[1];
  EXPECT_NE(address(x), x.data);
  EXPECT_EQ(seen(x), (std::vector<float>{0, 1, 2, 3, 4, 5}));

  x.data = nullptr;
  EXPECT_EQ(error({x}), "input 'x' has no data");
  x.shape = empty.data();
  EXPECT_NE(address(x), nullptr);
}

}  // namespace
}  // namespace tenfold::runtime
