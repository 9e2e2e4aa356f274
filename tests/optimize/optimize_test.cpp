// Each rewrite fires where it should, stays away where it shouldn't, and keeps values.
#include "optimize/optimize.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "graph/contents.h"
#include "graph/formula.h"
#include "graph/interpret.h"
#include "helpers/arrays.h"
#include "ops/ops.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using enum DType;

struct Optimize : testing::Test {
  Random random{1};
  const Expr n = dim("n", 2);
  const Tensor image = placeholder({n, 3, 5, 6}, Float32, "image");

  Tensor weights(const Ints& shape, double low = -1) {
    return constant_tensor(Float32, shape, random_array(random, Float32, shape, low).data);
  }
  Tensor conv(const Tensor& x) { return ops::conv(x, weights({4, 3, 3, 3}), {}, {}, {1, 0, 0, 1}); }

  /// The operators that still depend on the image after optimizing, which must have kept the values.
  std::string remaining(const Tensors& outputs) {
    const Graph graph({image}, outputs), optimized = optimize(graph);
    const Feed feed = {{"image", random_array(random, Float32, {2, 3, 5, 6})}};
    const std::vector<HostArray> before = interpret(graph, feed), after = interpret(optimized, feed);
    for (size_t r = 0; r < before.size(); ++r) {
      EXPECT_EQ(before[r].shape, after[r].shape);
      const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-5 * std::max(1.0, std::abs(a)); };
      EXPECT_TRUE(std::ranges::equal(numbers_of(before[r]), numbers_of(after[r]), close)) << "output " << r;
    }

    Tensors varying = {image};
    std::vector<std::string> names;
    for (const Node* node : optimized.nodes()) {
      if (std::ranges::none_of(node->inputs, [&](const Tensor& input) { return contains(varying, input); })) continue;
      varying = joined(varying, node->outputs());
      names.push_back(op_name(*node));
    }
    return fmt::to_string(fmt::join(names, " "));
  }
};

TEST_F(Optimize, ShapeChainsBecomeOneNode) {
  const Tensor shape = tensor_of(Int64, {4}, image.shape());
  const Tensor chain = ops::concatenate({ops::slice(shape, {0}, {1}) * 2, ops::prod(shape, {}, true)});
  const Graph optimized = optimize(Graph({image}, {chain}));
  EXPECT_EQ(optimized.nodes().size(), 1);
  EXPECT_EQ(numbers_of(interpret(optimized, {{"image", HostArray::zeros(Float32, {3, 3, 5, 6})}})[0]),
            Numbers({6, 270}));
}

TEST_F(Optimize, EqualNodesMerge) {
  EXPECT_EQ(remaining({ops::exp(image * 2) + ops::exp(image * 2)}), "multiply exp add");
  EXPECT_EQ(remaining({ops::softmax(image, 1), ops::softmax(image, 2)}), "softmax softmax");
  EXPECT_EQ(remaining({image * 0.0, image * -0.0}), "multiply multiply");
}

TEST_F(Optimize, ScalesAndShiftsFoldIntoAConvolution) {
  const Tensor normalized = ops::batch_norm(conv(image), weights({4}), weights({4}), weights({4}), weights({4}, 0.1));
  EXPECT_EQ(remaining({(weights({4, 1, 1}) * normalized - weights({1, 4, 1, 1})) / 3 + 1}), "conv");
}

TEST_F(Optimize, ScalesAndShiftsFoldIntoAMatrixProduct) {
  const Tensor projected = ops::matmul(image, ops::transpose(weights({20, 6}))) + weights({20});
  EXPECT_EQ(remaining({ops::transpose(ops::reshape(projected, {-1, 4, 5})) * 0.25}), "matmul reshape transpose");
}

TEST_F(Optimize, OtherOperandsStayApart) {
  EXPECT_EQ(remaining({conv(image) * weights({5})}), "conv multiply");
  EXPECT_EQ(remaining({conv(image) + weights({1, 1, 4, 1, 1})}), "conv add");
  EXPECT_EQ(remaining({1 - conv(image)}), "conv subtract");
  EXPECT_EQ(remaining({conv(image) * n}), "conv multiply");
  EXPECT_EQ(
      remaining({ops::batch_norm(conv(image), weights({4}), weights({4}), weights({4}), weights({4}, 0.1), 1e-5, 2)}),
      "conv batch_norm");
}

TEST_F(Optimize, ALayerWithTwoReadersIsNotRepeated) {
  const Tensor shared = conv(image), moved = ops::transpose(conv(image));
  EXPECT_EQ(remaining({shared * 2, shared}), "conv multiply");
  EXPECT_EQ(remaining({moved * 2, moved}), "conv transpose multiply");
}

TEST_F(Optimize, SmallPowersBecomeProducts) {
  const auto power = [&](double exponent) { return ops::power(image, ops::asarray(exponent, Float32)); };
  EXPECT_EQ(remaining({power(1), power(2), power(3), power(4)}), "square multiply square");
  EXPECT_EQ(remaining({power(-1), power(-2)}), "reciprocal square");
  EXPECT_EQ(remaining({power(5)}), "power");
}

TEST_F(Optimize, OnlyZeroPaddingJoinsAConvolution) {
  const Exprs before = {0, 0, 1, 2}, after = {0, 0, 3, 0};
  EXPECT_EQ(remaining({conv(ops::pad(image, before, after))}), "conv");
  EXPECT_EQ(remaining({conv(ops::pad(image, before, after, "edge"))}), "pad conv");
  EXPECT_EQ(remaining({conv(ops::pad(image, before, after, "constant", ops::asarray(1, Float32)))}), "pad conv");
  EXPECT_EQ(remaining({conv(ops::pad(image, before, {0, 0, -1, 0}))}), "pad conv");
  EXPECT_EQ(remaining({conv(ops::pad(image, before, {1, 0, 0, 0}))}), "pad conv");
}

TEST_F(Optimize, IndicesAreCheckedBeforeTheyAreBroadcast) {
  const Tensor indices = ops::broadcast_to(ops::argmax(image, {3}, true), image.shape());
  EXPECT_EQ(
      remaining({ops::gather_elements(image, indices, 3), ops::scatter_elements(image, indices, image, 3, "add")}),
      "argmax gather_elements scatter_elements");
}

}  // namespace
}  // namespace tenfold
