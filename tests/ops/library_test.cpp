// The operators and arguments that no ONNX node reaches, compiled and interpreted.
#include <gtest/gtest.h>

#include <cmath>

#include "driver/compile.h"
#include "graph/cost.h"
#include "graph/formula.h"
#include "helpers/arrays.h"
#include "helpers/compiled.h"
#include "ops/ops.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using enum DType;

struct Expected {
  Ints shape;
  Numbers numbers;
};

void expect_results(const std::vector<HostArray>& results, const std::vector<Expected>& expected) {
  ASSERT_EQ(results.size(), expected.size());
  for (size_t r = 0; r < results.size(); ++r) {
    SCOPED_TRACE("output " + std::to_string(r));
    ASSERT_EQ(results[r].shape, expected[r].shape);
    const Numbers numbers = numbers_of(results[r]);
    for (size_t i = 0; i < numbers.size(); ++i) EXPECT_NEAR(numbers[i], expected[r].numbers.at(i), 1e-5) << "at " << i;
  }
}

void expect_outputs(const Graph& graph, const Feed& feed, const std::vector<Expected>& expected,
                    const CompileOptions& options = {}) {
  expect_results(interpret(graph, feed), expected);
  expect_results(run(compile(graph, options), feed), expected);
}

/// 0, 1, 2, ...
HostArray counting(const Ints& shape) {
  HostArray array = HostArray::zeros(Float32, shape);
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, Scalar::of_real(Float32, static_cast<double>(i)));
  return array;
}

HostArray ids(const Numbers& numbers) { return array_of(Int64, {std::ssize(numbers)}, numbers); }

TEST(Ops, ArgmaxOverSeveralAxesGivesTheFlatPlace) {
  const Tensor x = placeholder({2, dim("n"), 3}, Float32, "x");
  const Graph graph(
      {x}, {ops::argmax(x), ops::argmax(x, {2, 0}), ops::argmax(x, 1, true, true, true), ops::argmin(x, 0, false, true),
            ops::argmin(x, {}, false, true), ops::sum(x, -1, false, true)});
  expect_outputs(
      graph, {{"x", array_of(Float32, {2, 2, 3}, {1, 7, 0, 4, 4, 2, 7, 3, 3, 9, 0, 9})}},
      {{{}, {9}}, {{2}, {1, 3}}, {{1, 2, 1}, {3, 5}}, {{2}, {2, 4}}, {{2, 2, 3}, Numbers(12, 0)}, {{3}, {21, 14, 14}}});
}

TEST(Ops, ScatterNdTakesCoordinatesAlongTheFirstAxis) {
  const Tensor data = placeholder({2, 3}, Float32, "data"), indices = placeholder({2, dim("n")}, Int32, "indices");
  const Tensor updates = placeholder({indices.dim(1)}, Float32, "updates");
  const Graph graph({data, indices, updates}, {ops::scatter_nd(data, indices, updates, "update", 0),
                                               ops::scatter_nd(data, indices, updates, "add", 0)});
  expect_outputs(graph,
                 {{"data", counting({2, 3})},
                  {"indices", array_of(Int32, {2, 3}, {1, 0, -1, 2, -3, -1})},
                  {"updates", array_of(Float32, {3}, {10, 20, 30})}},
                 {{{2, 3}, {20, 1, 2, 3, 4, 30}}, {{2, 3}, {20, 1, 2, 3, 4, 45}}});
}

struct Segments : testing::Test {
  const Tensor data = placeholder({dim("rows"), 2}, Float32, "data"),
               indices = placeholder({dim("n")}, Int64, "indices");
  const Tensor segment_ids = placeholder(indices.shape(), Int64, "ids");

  Graph graph_of(const Tensors& outputs) const { return {{data, indices, segment_ids}, outputs}; }
  static Feed feed(const Numbers& rows, const Numbers& segments) {
    return {{"data", counting({4, 2})}, {"indices", ids(rows)}, {"ids", ids(segments)}};
  }
};

TEST_F(Segments, MayBeUnsortedOrEmpty) {
  const Graph graph = graph_of(
      {ops::sparse_segment_sum(data, indices, segment_ids, 4), ops::sparse_segment_mean(data, indices, segment_ids),
       -ops::sparse_segment_sqrtn(data, indices, segment_ids), ops::segment_sum(data, segment_ids)});
  const double root = std::sqrt(3.0);
  expect_outputs(graph, feed({3, 1, 3, 0}, {2, 0, 2, 2}),
                 {{{4, 2}, {2, 3, 0, 0, 12, 15, 0, 0}},
                  {{3, 2}, {2, 3, 0, 0, 4, 5}},
                  {{3, 2}, {-2, -3, 0, 0, -12 / root, -15 / root}},
                  {{3, 2}, {2, 3, 0, 0, 10, 13}}});
}

TEST_F(Segments, NoIdsGiveNoRows) {
  expect_outputs(graph_of({ops::sparse_segment_sum(data, indices, segment_ids)}), feed({}, {}), {{{0, 2}, {}}});
}

TEST_F(Segments, RefuseBadIdsAndIndices) {
  const Model model = compile(graph_of({ops::sparse_segment_sum(data, indices, segment_ids, 3)}));
  const auto says = [&](const Feed& bad, const char* cause) {
    return error_of<InvalidInput>([&] { run(model, bad); }).find(cause) != std::string::npos;
  };
  EXPECT_TRUE(says(feed({0}, {3}), "segment id 3 is out of range"));
  EXPECT_TRUE(says(feed({0}, {-1}), "segment id -1 is out of range"));
  EXPECT_TRUE(says(feed({4}, {0}), "index 4 is out of range"));
  EXPECT_TRUE(says(feed({-1}, {0}), "index -1 is out of range"));
}

TEST(Ops, BatchNormHasTwoExpansionsWithOneMeaning) {
  const Tensor x = placeholder({dim("n"), 2}, Float32, "x"), epsilon = placeholder({}, Float32, "epsilon");
  const auto pair = [](float a, float b) { return tensor_of(Float32, {2}, {a, b}); };
  const Graph graph({x, epsilon}, {ops::batch_norm(x, pair(4, -3), pair(1, 0), pair(2, 1), pair(3, 8), epsilon, -1)});
  for (const char* expansion : {"hoisted", "inline"}) {
    expect_outputs(graph, {{"x", counting({2, 2})}, {"epsilon", array_of(Float32, {}, {1})}},
                   {{{2, 2}, {-3, 0, 1, -2}}}, {.expansions = {{"batch_norm", expansion}}});
  }
  const auto stages = [&](const ExpandOptions& options) { return expand(graph, Target(), options).nodes().size(); };
  EXPECT_EQ(stages({}), stages({{{"batch_norm", "inline"}}}) + 1);
}

TEST(Ops, Meshgrid) {
  const Tensor x = placeholder({dim("n")}, Float32, "x"), y = placeholder({2}, Int64, "y");
  expect_outputs(Graph({x, y}, joined(ops::meshgrid({x, y}), ops::meshgrid({x, y}, "ij"))),
                 {{"x", counting({3})}, {"y", ids({7, 8})}},
                 {{{2, 3}, {0, 1, 2, 0, 1, 2}},
                  {{2, 3}, {7, 7, 7, 8, 8, 8}},
                  {{3, 2}, {0, 0, 1, 1, 2, 2}},
                  {{3, 2}, {7, 8, 7, 8, 7, 8}}});
}

TEST(Ops, IndexingPlacesAxesAsNumPyDoes) {
  const Tensor x = placeholder({2, 2, 3}, Float32, "x"), i = placeholder({3}, Int64, "i"),
               j = placeholder({1}, Int64, "j");
  const Graph graph({x, i, j}, {ops::advanced_index(x, {{}, i, j}), ops::advanced_index(x, {i, {}, j}), ops::take(x, i),
                                ops::take_along_axis(x, ops::reshape(i, {1, 1, 3}), 1)});
  expect_outputs(graph, {{"x", counting({2, 2, 3})}, {"i", ids({1, 0, -1})}, {"j", ids({2})}},
                 {{{2, 3}, {5, 2, 5, 11, 8, 11}},
                  {{3, 2}, {8, 11, 2, 5, 8, 11}},
                  {{3}, {1, 0, 11}},
                  {{2, 1, 3}, {3, 1, 5, 9, 7, 11}}});
}

TEST(Ops, RoundingAndRearranging) {
  const Tensor x = placeholder({3}, Float32, "x");
  const Graph graph({x}, {ops::trunc(x), ops::floor_divide(x, ops::asarray(0.1, Float32)),
                          ops::not_equal(x, ops::flip(x, {0})), ops::stack({x, 2 - x}, -1)});
  expect_outputs(
      graph, {{"x", array_of(Float32, {3}, {-1.25, 1, 2.75})}},
      {{{3}, {-1, 1, 2}}, {{3}, {-13, 9, 27}}, {{3}, {1, 0, 1}}, {{3, 2}, {-1.25, 3.25, 1, 1, 2.75, -0.75}}});
}

TEST(Ops, EinsumMultipliesInTheCheapestOrder) {
  const Tensor a = placeholder({100, 100}, Float32, "a"), v = placeholder({100}, Float32, "v");
  const auto cost = [](const Tensor& result) { return flops(result.node()).as_int().value(); };
  EXPECT_EQ(cost(ops::einsum("ij,jk,kl,l->i", {a, a, a, v})), 3 * cost(ops::matmul(a, v)));
}

TEST(Ops, FormulasHaveTheShapeThatFuses) {
  const Expr batch = dim("batch"), sequence = dim("sequence");
  const Tensor x = placeholder({batch, sequence, 12}, Float32, "x"), w = placeholder({5, 12}, Float32, "w");
  EXPECT_EQ(fusion_class(ops::einsum("bsi,oi->bso", {x, w}).node()), FusionClass::Contraction);

  // Splitting the last axis needs no division, whatever the other dimensions are.
  const Tensor heads = ops::reshape(x, {batch, sequence, -1, 4}).node().as<Call>()->definition[0];
  const Compute& formula = *heads.node().as<Compute>();
  const Exprs& i = formula.axes;
  EXPECT_EQ(formula.values[0], x(i[0], i[1], i[2] * 4 + i[3]));
}

TEST(Ops, BroadcastKeepsDimensionsSimple) {
  const Expr s = dim("s"), t = dim("t");
  const auto vector = [](const Expr& size) { return placeholder({size}, Float32, "x"); };
  EXPECT_EQ((vector(minimum(s, 512)) + vector(s)).dim(0), s);
  EXPECT_EQ((vector(s) + vector(7)).dim(0), Expr(7));
  const Tensor either = vector(s) + vector(t);
  EXPECT_EQ((either + vector(s) + vector(t)).dim(0), either.dim(0));
}

TEST(Ops, ARequiredInputCannotBeLeftOut) {
  const Tensor x = placeholder({2}, Float32, "x");
  EXPECT_EQ(error_of<InvalidModel>([&] { ops::matmul(x, {}); }), "input 1 is missing");
  EXPECT_EQ(error_of<InvalidModel>([&] { ops::add({}, x); }), "input 0 is missing");
}

}  // namespace
}  // namespace tenfold
