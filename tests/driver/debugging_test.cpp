// The tools for finding a wrong answer: `check`, extra outputs and pictures.
#include <gtest/gtest.h>

#include "driver/check.h"
#include "graph/formula.h"
#include "graph/operator.h"
#include "helpers/arrays.h"
#include "loops/dot.h"
#include "ops/ops.h"
#include "support/lists.h"

namespace tenfold {
namespace {

Tensor plus(const Tensor& x, double amount, const std::string& name) {
  return compute(x.shape(), [&](const Index& i) { return x(i) + amount; }, name);
}

const Tensor x = placeholder({2, dim("n")}, DType::Float32, "x");
const Feed feed = {{"x", array_of(DType::Float32, {2, 3}, {0, 1, 2, 3, 4, 5})}};

TEST(Check, NamesTheFirstNodeThatIsWrong) {
  const auto meaning = [](const Tensors& in, const Attributes&, const Target*) { return Tensors{plus(in[0], 1, "y")}; };
  const auto faulty = [](const Tensors& in, const Attributes&, const Target*) {
    return Tensors{
        compute(in[0].shape(), [&](const Index& i) { return in[0](i) + select(i[0] + i[1] < 3, 1.0f, 2.0f); })};
  };
  const OperatorRef op = define_operator({"miscompiled", {{"default", meaning}, {"faulty", faulty, "cpu", 1}}});
  for (int place = 0; place < 5; ++place) {
    Tensors chain = {x};
    for (int i = 0; i < 7; ++i)
      chain.push_back(i == place || i == 5 ? call(op, {chain.back()})[0] : plus(chain.back(), 1, "step"));
    const Graph graph({x}, {chain.back()});
    const auto difference = check(graph, feed);
    ASSERT_TRUE(difference);
    EXPECT_EQ(difference->node, &chain[place + 1].node());
    EXPECT_NE(difference->description.find("(miscompiled): 1 of 6 elements differ; at [1, 2]"), std::string::npos)
        << difference->description;
    EXPECT_FALSE(check(graph, feed, {.expansions = {{"miscompiled", "default"}}}));
  }
}

TEST(Check, LooksPastACodeThatDiffersAtATie) {
  const auto with_error = [&](double error) {
    const auto by = [](double amount) {
      return [=](const Tensors& in, const Attributes&, const Target*) { return Tensors{plus(in[0], amount, "sum")}; };
    };
    return define_operator({"rounded", {{"default", by(0.5)}, {"quick", by(0.5 + error), "", 1}}});
  };
  const Tensor one = ops::asarray(1, x.dtype()), zero = ops::asarray(0, DType::UInt8);
  const Tensor codes = ops::quantize(call(with_error(1e-5), {x})[0], one, zero);
  const Tensor real = ops::dequantize(codes, one, zero), wrong = call(with_error(1), {real})[0];
  ASSERT_NE(numbers_of(run(compile(Graph({x}, {real})), feed)[0]), numbers_of(interpret(Graph({x}, {real}), feed)[0]));
  EXPECT_FALSE(check(Graph({x}, {real}), feed));
  const auto difference = check(Graph({x}, {wrong}), feed);
  ASSERT_TRUE(difference);
  EXPECT_EQ(difference->node, &wrong.node());
}

TEST(Check, ComparesWhatHasNoSeed) {
  EXPECT_FALSE(check(Graph({x}, {x + ops::random_uniform(x.shape(), 0, x.dtype(), ops::random_key())}), feed));
}

TEST(ExtraOutputs, ReturnAnyTensorThatHasANameOfItsOwn) {
  const Graph graph({x}, {plus(plus(plus(x, 1, "first"), 1, "twice"), 1, "twice")});
  const Model model = compile(graph, {.outputs = {"first", "x", "first"}});
  ASSERT_EQ(model.outputs().size(), 3);
  EXPECT_STREQ(model.outputs()[1].name, "first");
  EXPECT_EQ(mapped(run(model, feed), numbers_of),
            (std::vector<Numbers>{{3, 4, 5, 6, 7, 8}, {1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 4, 5}}));
  EXPECT_TRUE(
      error_of<InvalidModel>([&] { compile(graph, {.outputs = {"third"}}); }).starts_with("no value is named 'third'"));
  EXPECT_TRUE(error_of<InvalidModel>([&] {
                compile(graph, {.outputs = {"twice"}});
              }).starts_with("2 values are named 'twice'"));
}

TEST(LoopsAsDot, GivesNestedAndEmptyBodiesTheirClusters) {
  const Expr i = axis(4, "\"i\"");
  const Block nest = {statement(For{i, 4, LoopKind::Serial, {statement(If{i < 2, {}, {}})}})};
  const Program program{{statement(Launch{.tasks = 1, .scratch_bytes = 0, .flops = 0, .bytes = 0})},
                        {{"k0", {}, {}, axis(1), nest}}};
  const std::string dot = to_dot(program, {{"conv+relu", {}}});
  for (const char* part : {"computes conv+relu", "\n    subgraph cluster_s1 {", "s1  for \\\"i\\\" in 4:",
                           "\n      subgraph cluster_s2 {", "s0 -> s2_empty [lhead=cluster_kernel0"}) {
    EXPECT_NE(dot.find(part), std::string::npos) << part << " is not in\n" << dot;
  }
}

TEST(Poll, StopsACompile) {
  struct Stop {};
  int polls = 0;
  EXPECT_THROW(compile(Graph({x}, {plus(x, 1, "y")}), {.poll =
                                                           [&] {
                                                             if (++polls == 2) throw Stop();
                                                           }}),
               Stop);
}

}  // namespace
}  // namespace tenfold
