#include "graph/control.h"

#include <gtest/gtest.h>

#include "graph/cost.h"
#include "graph/dot.h"
#include "graph/formula.h"
#include "graph/json.h"
#include "graph/operator.h"
#include "graph/print.h"
#include "graph/retype.h"
#include "helpers/arrays.h"
#include "helpers/c_model.h"
#include "helpers/compiled.h"
#include "ops/ops.h"
#include "schedule/schedule.h"

namespace tenfold {
namespace {

using Expected = std::vector<Numbers>;

struct Example {
  Numbers x;
  Expected outputs;
  std::string error;  ///< A part of the message, if the call is to fail.
};

class ControlFlow : public testing::Test {
 protected:
  Graph graph_of(const Tensors& outputs) const { return {{x}, outputs, {}, scope.requirements, scope.measures}; }

  /// Interpreted, compiled, printed as C, and after each thing that rebuilds a graph.
  void expect(const Tensors& outputs, const std::vector<Example>& examples) const {
    const Graph graph = graph_of(outputs), expanded = expand(graph, Target());
    const Graph copy = graph_from_json(to_json(expanded)), wide = astype(graph, DType::Float64);
    EXPECT_EQ(to_json(graph_from_json(to_json(graph))), to_json(graph));
    const Schedule by_hand(graph);
    const Model model = compile(graph), scheduled = compile(graph, {.schedule = &by_hand});
    const CModel in_c(graph, "gcc");
    for (const Example& example : examples) {
      const int64_t size = std::ssize(example.x);
      const Feed feed = {{"x", array_of(DType::Float32, {size}, example.x)}};
      const std::function<std::vector<HostArray>()> engines[] = {
          [&] { return interpret(graph, feed); },
          [&] { return interpret(copy, feed); },
          [&] { return interpret(wide, {{"x", array_of(DType::Float64, {size}, example.x)}}); },
          [&] { return run(model, feed); },
          [&] { return run(scheduled, feed); },
          [&] { return in_c.run(feed); }};
      for (const auto& engine : engines) {
        SCOPED_TRACE(fmt::format("engine {} at size {}", &engine - engines, size));
        if (example.error.empty()) {
          EXPECT_EQ(mapped(engine(), numbers_of), example.outputs);
        } else {
          EXPECT_PRED_FORMAT2(testing::IsSubstring, example.error, error_of<InvalidInput>(engine));
        }
      }
    }
  }

  static Tensor scalar(const Expr& value) { return ops::asarray(value, value.dtype()); }
  static Expr size_from(const Tensor& value) { return measure(ops::astype(value, DType::Int64), "size").symbol; }

  RequirementScope scope;
  const Expr n = dim("n");
  const Tensor x = placeholder({n}, DType::Float32, "x");
};

TEST_F(ControlFlow, ALoopCarriesStatesAndStacksSlices) {
  const Tensors results = loop(n, {scalar(0.0F), scalar(1.0F)}, [&](const Expr& t, const Tensors& states) -> Tensors {
    const Tensor total = states[0] + ops::pick(x, t);
    return {total, states[0], total, x};
  });
  expect(results, {{{1, 2}, {{3}, {1}, {1, 3}, {1, 2, 1, 2}}}, {{5}, {{5}, {0}, {5}, {5}}}, {{}, {{0}, {1}, {}, {}}}});
}

TEST_F(ControlFlow, AStateMayGrow) {
  const Tensors results = loop(n, {x}, [&](const Expr&, const Tensors& states) -> Tensors {
    return {ops::concatenate({states[0], states[0] + 1})};
  });
  const Tensor count = scalar(results[0].dim(0));
  expect({count, ops::sum(results[0])},
         {{{1, 2}, {{8}, {20}}}, {Numbers(10, 0), {{10240}, {51200}}}, {{}, {{0}, {0}}}});
}

TEST_F(ControlFlow, AWhileLoopStacksAsMuchAsItRuns) {
  const Tensor start = ops::sum(x);
  const auto positive = [](const Tensor& value) { return ops::greater(value, scalar(0.0F)); };
  const Tensors results =
      while_loop(int64_t{1} << 39, {positive(start), start}, [&](const Expr&, const Tensors& states) -> Tensors {
        return {positive(states[1] - 1), states[1] - 1, states[1]};
      });
  expect({results[1], ops::sum(results[2])},
         {{{2.5}, {{-0.5}, {4.5}}}, {{3000}, {{0}, {4501500}}}, {{-1}, {{-1}, {0}}}});
}

TEST_F(ControlFlow, SlicesMustKeepTheirShape) {
  const Tensors results = loop(n, {}, [&](const Expr& t, const Tensors&) -> Tensors {
    return {ops::arange(0, size_from(ops::pick(x, t))) + t};
  });
  expect(results, {{{2, 2, 2}, {{0, 1, 1, 2, 2, 3}}}, {{}, {{}}}, {{2, 3}, {}, "but 2 became 3"}});
}

TEST_F(ControlFlow, OnlyTheBranchThatIsTakenChecksAnything) {
  const Tensor twice = x * 2;
  const Tensors results = if_else(
      n > 1, [&]() -> Tensors { return {ops::reshape(twice, {2, -1}), ops::pick(x, 1)}; },
      [&]() -> Tensors { return {ops::expand_dims(x, {0}), scalar(7.0F)}; });
  expect({results[0], results[0] + results[1]},
         {{{1, 2}, {{2, 4}, {4, 6}}}, {{1}, {{1}, {8}}}, {{1, 2, 3}, {}, "cannot reshape"}});

  const Model fixed = compile(graph_of(results), {.dims = {{"n", 1}}});
  EXPECT_EQ(mapped(run(fixed, {{"x", array_of(DType::Float32, {1}, {3})}}), numbers_of), (Expected{{3}, {7}}));
}

TEST_F(ControlFlow, BodiesNestAndMeasure) {
  const Tensors results =
      loop(n, {ops::full({0}, 0, DType::Float32)}, [&](const Expr& t, const Tensors& outer) -> Tensors {
        const Tensor element = ops::pick(x, t);
        const auto repeated = [&] {
          return loop(size_from(element), {},
                      [&](const Expr&, const Tensors&) { return Tensors{element + ops::sum(x)}; });
        };
        const Tensors more = if_else(eq(t % 2, 0), repeated, [&] { return Tensors{-x}; });
        return {ops::concatenate({outer[0], more[0]})};
      });
  expect(results, {{{2, 5, 1}, {{10, 10, -2, -5, -1, 9}}}, {{0}, {{}}}});
}

TEST_F(ControlFlow, ASizeThatAnOperatorMeasuresOutlivesItsResult) {
  const Expr length = ops::arange(scalar(0.0F), ops::sum(x), scalar(1.0F)).dim(0);
  expect({ops::full({length}, 7, DType::Float32)}, {{{1, 1.5}, {{7, 7, 7}}}, {{-1}, {{}}}});
}

TEST_F(ControlFlow, ABodyFoldsTheConstantsAroundIt) {
  const Tensor weights = ops::transpose(tensor_of(DType::Float32, {2, 2}, {0, 1, 2, 0})) * 2;
  const Tensors results =
      loop(n, {ops::matmul(ops::full({2}, 1, DType::Float32), weights)},
           [&](const Expr&, const Tensors& states) { return Tensors{ops::matmul(states[0], weights)}; });
  EXPECT_EQ(results[0].node().inputs.size(), 1);
  expect(results, {{{0, 0}, {{16, 32}}}});

  const Graph graph = graph_of(results);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "iteration < n\nbody:\n  ", to_string(graph));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "subgraph cluster_", to_dot(graph));
  EXPECT_EQ(flops(results[0].node()), 12 * n);
}

TEST_F(ControlFlow, RefusesBodiesThatDontFit) {
  const auto whole = [&] { return Tensors{x}; };
  const auto total = [&] { return Tensors{ops::sum(x)}; };
  EXPECT_EQ(error_of<InvalidModel>([&] { if_else(n > 1, whole, total); }),
            "the branches give float32[n] and float32[] as result 0");
  EXPECT_EQ(error_of<Unsupported>([&] { loop(n, {x}, [&](const Expr&, const Tensors&) { return total(); }); }),
            "state 0 of a loop must keep its type and rank, but float32[n] becomes float32[]");
}

}  // namespace
}  // namespace tenfold
