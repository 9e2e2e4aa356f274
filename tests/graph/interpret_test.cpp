#include "graph/interpret.h"

#include <gtest/gtest.h>

#include "graph/contents.h"
#include "helpers/every_kind.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using enum DType;

std::vector<Numbers> results_of(const Graph& graph, const Feed& feed) {
  return mapped(interpret(graph, feed), numbers_of);
}

const std::vector<Numbers> every_kind_results = {
    {10.5, 0, 40}, {50.5, 10.5, 39.5}, {-1, 2}, {20, 0, 80, 140, 0}, {30}, {2}};

TEST(Interpret, RunsEveryKindOfNode) { EXPECT_EQ(results_of(every_kind(), every_kind_feed()), every_kind_results); }

TEST(Interpret, GivesTheSameAfterExpansion) {
  EXPECT_EQ(results_of(expand(every_kind(), Target()), every_kind_feed()), every_kind_results);
}

TEST(Interpret, GivesTheSameWithDimensionsFixed) {
  EXPECT_EQ(results_of(every_kind().substitute({{"n", 5}, {"rows", 4}}), every_kind_feed()), every_kind_results);
}

TEST(Interpret, ALibraryNodeMayMeasureADimension) {
  EXPECT_EQ(results_of(measuring_inside(), {})[0], (Numbers{-2, -4}));
}

TEST(Interpret, ShowsEveryNodeToAnObserver) {
  const Graph graph = every_kind();
  std::vector<const Node*> seen;
  interpret(graph, every_kind_feed(), [&](const Node& node, const std::vector<HostArray>& results) {
    seen.push_back(&node);
    EXPECT_EQ(results.size(), node.results.size());
    if (op_name(node) == "scaled_prefix") {
      EXPECT_EQ(numbers_of(results[0]), (Numbers{1, -2}));
    }
  });
  EXPECT_EQ(seen, graph.nodes());
}

TEST(Interpret, NamesWhatIsWrongWithAnInput) {
  const auto error_with = [](const std::string& name, const HostArray& array) {
    Feed feed = every_kind_feed();
    feed[name] = array;
    return error_of<InvalidInput>([&] { interpret(every_kind(), feed); });
  };
  EXPECT_EQ(error_of<InvalidInput>([] { interpret(every_kind(), {}); }), "input 'x' is missing");
  EXPECT_EQ(error_with("y", {}), "the model has no input 'y'; its inputs are: x, starts, count");
  EXPECT_EQ(error_with("x", HostArray::zeros(Float64, {5})), "input 'x' must be float32, not float64");
  EXPECT_EQ(error_with("x", HostArray::zeros(Float32, {5, 1})), "input 'x' must have the shape [n], not [5, 1]");
  EXPECT_EQ(error_with("x", HostArray::zeros(Float32, {3})), "4 starts are too many for 3 elements");
  EXPECT_EQ(error_with("x", array_of(Float32, {5}, {0, NAN, 0, 0, 0})), "element 1 is not a number");
  EXPECT_EQ(error_with("starts", array_of(Int64, {2}, {0, -7})), "start -7 is negative");
  EXPECT_EQ(error_with("starts", array_of(Int64, {2}, {0, 6})),
            "index [5] is out of bounds for 'x', whose shape is [5]");
  EXPECT_EQ(error_with("count", array_of(Int64, {}, {6})), "model.py:12: cannot take 6 of 5");
  EXPECT_EQ(error_with("count", array_of(Int64, {}, {-1})), "the size 'length' cannot be -1");
}

TEST(Interpret, DimensionsOfOneSymbolMustAgree) {
  const Expr n = dim("n");
  const Tensor a = placeholder({n + 1}, Float32, "a"), b = placeholder({n}, Float32, "b");
  const Feed feed = {{"a", HostArray::zeros(Float32, {2})}, {"b", HostArray::zeros(Float32, {2})}};
  EXPECT_EQ(error_of<InvalidInput>([&] { interpret({{a, b}, {a}}, feed); }),
            "input 'a' must have the shape [n + 1] = [3], not [2]");
}

TEST(Interpret, SelectAndWhereGuardTheirLoads) {
  const Tensor x = placeholder({dim("n")}, Float32, "x");
  const Expr k = reduce_axis(10);
  const Tensor padded = compute({4}, [&](const Index& i) { return x.padded({i[0] - 1}, 9); });
  const Tensor total = compute({}, [&](const Index&) { return sum(x(k), {k}).where(k < x.dim(0)); });
  const Graph graph({x}, {padded, total});
  EXPECT_EQ(results_of(graph, {{"x", array_of(Float32, {2}, {1, 2})}}), (std::vector<Numbers>{{9, 1, 2, 9}, {3}}));
  EXPECT_EQ(results_of(graph, {{"x", HostArray::zeros(Float32, {0})}}), (std::vector<Numbers>{{9, 9, 9, 9}, {0}}));
}

TEST(Interpret, SumsLoseNoSmallTerms) {
  const Expr k = reduce_axis(1000);
  const Tensor total = compute({}, [&](const Index&) { return sum(1.0f, {k}).init(0x1p24f); });
  EXPECT_EQ(results_of({{}, {total}}, {})[0], Numbers{0x1p24 + 1000});
}

}  // namespace
}  // namespace tenfold
