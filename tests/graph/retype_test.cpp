#include "graph/retype.h"

#include <gtest/gtest.h>

#include "helpers/every_kind.h"

namespace tenfold {
namespace {

using enum DType;

Tensor plus(const Tensor& x, double amount) {
  return compute(x.shape(), [&](const Index& i) { return x(i) + amount; });
}

TEST(Retype, ChangesEveryFloatOfAGraph) {
  const auto expected = interpret(every_kind(), every_kind_feed());
  for (const DType dtype : {Float64, Float16}) {
    for (const Graph& graph : {every_kind(), expand(every_kind(), Target())}) {
      Feed feed = every_kind_feed();
      feed["x"] = array_of(dtype, {5}, numbers_of(feed["x"]));
      const auto results = interpret(astype(graph, dtype), feed);
      for (size_t i = 0; i < results.size(); ++i) {
        EXPECT_EQ(results[i].dtype, is_float(expected[i].dtype) ? dtype : expected[i].dtype);
        EXPECT_EQ(numbers_of(array_of(expected[i].dtype, results[i].shape, numbers_of(results[i]))),
                  numbers_of(expected[i]));
      }
    }
  }
}

TEST(Retype, ChosenNeighboursKeepTheirPrecision) {
  const Tensor x = placeholder({}, Float32, "x"), raised = plus(x, 0x1p30), lowered = plus(raised, -0x1p30);
  const auto result_with = [&](const std::vector<const Node*>& nodes) {
    const HostArray result =
        interpret(astype({{x}, {lowered}}, Float64, nodes), {{"x", array_of(Float32, {}, {3})}})[0];
    EXPECT_EQ(result.dtype, Float32);
    return result.at(0).real;
  };
  EXPECT_EQ(result_with({}), 0);
  EXPECT_EQ(result_with({&lowered.node()}), 0);
  EXPECT_EQ(result_with({&raised.node(), &lowered.node()}), 3);
}

TEST(Retype, HalvesAccumulateInFloat32) {
  const Tensor x = placeholder({9}, Float32, "x");
  const Expr k = reduce_axis(9);
  const Graph graph = astype({{x}, {compute({}, [&](const Index&) { return sum(x(k), {k}); })}}, Float16);
  EXPECT_EQ(graph.outputs[0].dtype(), Float16);
  EXPECT_EQ(graph.nodes()[1]->as<Compute>()->reducer->identity[0].dtype(), Float32);
}

TEST(Retype, BitsKeepTheirMeaning) {
  const Tensor x = placeholder({}, Float32, "x");
  const Graph graph({x},
                    {compute({}, [&](const Index&) { return bitcast(Float32, bitcast(Int32, x()) + (1 << 23)); })});
  EXPECT_EQ(numbers_of(interpret(astype(graph, Float64), {{"x", array_of(Float64, {}, {3})}})[0]), Numbers{6});
}

TEST(Retype, RefusesOtherTypesAndForeignNodes) {
  const Tensor stranger = placeholder({}, Float32, "x");
  EXPECT_EQ(error_of<InvalidModel>([] { astype(every_kind(), Int32); }),
            "cannot compute in int32: it is not a float type");
  EXPECT_EQ(error_of<InvalidModel>([&] { astype(every_kind(), Float64, std::vector{&stranger.node()}); }),
            "cannot change the type of a node that is not in the graph");
}

}  // namespace
}  // namespace tenfold
