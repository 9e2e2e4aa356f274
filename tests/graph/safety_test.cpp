// Graphs that the library would never write. Each goes through JSON, and runs between guard pages.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <regex>

#include <cstdlib>

#include "expr/walk.h"
#include "graph/control.h"
#include "graph/json.h"
#include "helpers/every_kind.h"
#include "helpers/guarded_model.h"
#include "ops/ops.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using enum DType;

const Expr n = dim("n"), zero = constant(Float32, 0);
const Tensor x = placeholder({n}, Float32, "x");

/// The elements of `y` for x = [1, 2, 3], or the error.
std::string outcome(const Tensor& y, const Tensors& measures = {}) {
  try {
    const GuardedModel model(graph_from_json(to_json({{x}, {y}, {}, {}, measures})), {});
    return fmt::format("{}", numbers_of(model.run({{"x", array_of(Float32, {3}, {1, 2, 3})}})[0]));
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

#define EXPECT_SAYS(text, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, text)

Tensor bare(const Shape& shape, const std::function<Expr(const Index&)>& formula) {
  const TrustedScope as_written;
  return compute(shape, formula);
}

class HandWrittenLoops : public testing::Test {
 protected:
  Statement each(Block body, LoopKind kind = LoopKind::Serial) const {
    return statement(For{i, n, kind, std::move(body)});
  }
  Statement store(const Expr& place, const Expr& value) const { return statement(Store{out, {place}, value}); }
  std::string run(Block body) const { return outcome(extern_node({{out}, std::move(body)})[0]); }

  const ArrayRef out = make_array("out", Float32, {n}), cell = make_array("cell", Int64, {});
  const Expr i = axis(n, "i"), held = load(cell, {});
};

TEST_F(HandWrittenLoops, RunWhenInBounds) {
  EXPECT_EQ(run({each({store(i, x(i) + select(i > 0, load(out, {i - 1}), zero))})}), "[1, 3, 6]");
  EXPECT_EQ(outcome(running_sums(x)), "[2, 6, 12]");
}

TEST_F(HandWrittenLoops, StartFromZeros) {
  EXPECT_EQ(run({each(guarded(eq(i, 1), {store(i, x(i))}))}), "[0, 2, 0]");
  const ArrayRef own = make_array("own", Float32, {n});
  const Statement add = statement(Store{own, {i}, load(own, {i}) + x(i)});
  EXPECT_EQ(run({each({statement(Allocate{own}), add, store(i, load(own, {i}) + load(own, {0}))})}), "[2, 2, 3]");
}

TEST_F(HandWrittenLoops, HaveReadsAndWritesChecked) {
  const Expr from_data = cast(Int64, x(i));
  EXPECT_SAYS(run({each({store(i + 1, zero)})}), "writes out[i + 1] out of bounds");
  EXPECT_SAYS(run({each({store(i, x(2 * i))})}), "reads x[i * 2] out of bounds");
  EXPECT_SAYS(run({each({store(from_data, zero)}, LoopKind::Parallel)}), "out of bounds");
  EXPECT_SAYS(run({each({statement(Assert{x(from_data) > 0, "", {}})})}), "out of bounds");
}

TEST_F(HandWrittenLoops, CannotTrustWhatABufferOnceHeld) {
  const auto hold = [&](int value) { return statement(Store{cell, {}, value}); };
  EXPECT_SAYS(run({statement(Allocate{cell, Memory::Registers}), hold(0),
                   statement(If{in_bounds({held}, {n}), {hold(1000), store(held, zero)}, {}})}),
              "out of bounds");
}

TEST_F(HandWrittenLoops, CannotBreakTheRangeOfAVariable) {
  EXPECT_SAYS(run({statement(For{i, n + 1000, LoopKind::Serial, {store(i, zero)}})}), "over its own extent");
  EXPECT_SAYS(run({statement(Let{i, 1000}), store(i, zero)}), "expected a variable");
  EXPECT_SAYS(run({statement(Let{n, 1000}), each({store(i, zero)})}), "expected a variable");
  EXPECT_SAYS(run({each({}), store(i, zero)}), "uses 'i' where it has no value");
  EXPECT_SAYS(run({each({store(i, zero)}, LoopKind::Vector)}), "must be from 1 to 64");
  EXPECT_SAYS(run({each({store(i, zero)}, LoopKind::Unrolled)}), "must be from 1 to 64");
}

TEST_F(HandWrittenLoops, HaveTheirMemoryChecked) {
  const auto allocate = [](const Shape& shape) {
    return statement(Allocate{make_array("b", Float32, shape), Memory::Registers});
  };
  EXPECT_SAYS(run({each({allocate({i})})}), "not in integers and dimensions");
  EXPECT_SAYS(run({allocate({n - 4})}), "cannot have the size");
  EXPECT_SAYS(run({allocate({n, int64_t{1} << 32, int64_t{1} << 32})}), "too large");
  EXPECT_SAYS(run({statement(Allocate{out, Memory::Scratch})}), "gives 'out' memory twice");
  EXPECT_SAYS(run({each({statement(Allocate{cell, Memory::Registers})}), store(held, zero)}), "has no memory");
  EXPECT_SAYS(run({statement(Assert{n > 3, "{} {}", {n}})}), "places for 2 details, but there are 1");
}

/// A loop of one state, x, with the given sizes for the body's input and output and for the node's result.
Tensor loop_with_sizes(const Expr& input, const Expr& output, const Expr& result) {
  const Tensor state = placeholder({input}, Float32, "state");
  const Graph body({state}, {bare({output}, [&](const Index& i) { return state.padded(i, zero) + 1; })});
  return control_node({{std::make_shared<Graph>(body)}, 2, {}, dim("iteration"), 1}, {x},
                      {{"y", Float32, {result}}})[0];
}

TEST(HandWrittenBodies, MustHaveTheSizesOfTheirNode) {
  EXPECT_EQ(outcome(loop_with_sizes(n, n, n)), "[3, 4, 5]");
  EXPECT_EQ(outcome(loop_with_sizes(3, n, 3)), "[3, 4, 5]");
  for (const Tensor& y : {loop_with_sizes(5000, n, n), loop_with_sizes(n, 5000, n), loop_with_sizes(1, 1, 1)})
    EXPECT_SAYS(outcome(y), "a body has the size");
  const Control stacking{
      {std::make_shared<Graph>(Tensors(), Tensors{ops::full({}, zero, Float32)})}, 5000, {}, dim("i")};
  EXPECT_SAYS(outcome(control_node(stacking, {}, {{"y", Float32, {1}}})[0]), "must stack 5000 slices, not 1");
}

TEST(HandWrittenBodies, HaveTheirReadsChecked) {
  const auto element = [](const Expr& place) { return Tensors{bare({}, [&](const Index&) { return x(place); })}; };
  const auto first = [&](int count) {
    return loop(count, {}, [&](const Expr& i, const Tensors&) { return element(i); });
  };
  EXPECT_EQ(outcome(first(3)[0]), "[1, 2, 3]");
  EXPECT_SAYS(outcome(first(4)[0]), "out of bounds");
  const auto past_the_end_if = [&](const Expr& condition) {
    return if_else(condition, [&] { return element(3); }, [&] { return element(0); })[0];
  };
  EXPECT_EQ(outcome(past_the_end_if(n > 3)), "[1]");
  EXPECT_SAYS(outcome(past_the_end_if(n > 2)), "out of bounds");
}

TEST(HandWrittenDimensions, HaveOneValue) {
  const Tensor copy = bare({n}, [](const Index& i) { return x(i); }), large = tensor_of(Int64, {}, {5000});
  EXPECT_SAYS(outcome(copy, make_node(Measure{n}, {large}, {{"n", Int64, {0}}})), "'n' is given a second value");
  const Tensor unbounded = bare({dim("unknown")}, [](const Index& i) { return x(i); });
  EXPECT_SAYS(outcome(bare({5000}, [&](const Index& i) { return unbounded(i); })), "the dimension 'unknown'");
}

TEST(HandWrittenIndices, CannotOverflowOrDivideByZero) {
  const auto [large, measured] = measure(tensor_of(Int64, {}, {int64_t{1} << 21}), "large");
  const Expr wraps = minimum(large * large * large, n - 1), none = maximum(n - 3, 0);
  EXPECT_SAYS(outcome(bare({}, [&](const Index&) { return x(wraps); }), {measured}), "too large for 64 bits");
  EXPECT_SAYS(outcome(bare({n}, [&](const Index& i) { return x(n - none + i[0] % none); })), "out of bounds");
}

TEST(HandWrittenIndices, MakeNoPointsOfTwoNegativeExtents) {
  const Tensor table = bare({n, n}, [](const Index& i) { return exp(x(i[0])) * x(i[1]); });
  const Exprs k = {axis(n - 5000), axis(n - 4)};
  EXPECT_EQ(outcome(compute({}, [&](const Index&) { return sum(table(k), k); })), "[0]");
  EXPECT_EQ(outcome(compute({}, [&](const Index&) { return sum(x(0), k); })), "[0]");
}

TEST(HandWrittenDefaults, MustFitTheirInput) {
  const Tensor input = placeholder({2}, Float32, "w", tensor_of(Float32, {2}, {1, 2}));
  const std::string text =
      std::regex_replace(to_json({{input}, {input}}), std::regex(R"(\[2\],"default")"), R"([5000],"default")");
  EXPECT_SAYS(error_of<InvalidModel>([&] { graph_from_json(text); }), "but its initializer is float32 [2]");
}

/// Loop programs, and control flow whose sizes change.
Graph sequential_graph() {
  const auto grow = [](const Expr& iteration, const Tensors& states) {
    return Tensors{ops::concatenate({states[0], x}), ops::pick(states[0], iteration)};
  };
  const Tensors grown = loop(2, {x}, grow);
  const Tensors chosen = if_else(n > 2, [] { return Tensors{ops::cumsum(x, 0)}; }, [&] { return Tensors{grown[0]}; });
  return expand({{x}, {grown[0], grown[1], chosen[0], running_sums(x), ops::argtopk(x, 2, 0, true)}}, Target());
}

TEST(DamagedGraphs, FailOrRunWithinBounds) {
  const std::string text = to_json(sequential_graph());
  // An expression or tensor that is used, or a number.
  const std::regex use(R"re(("id":"\w+"|"estimate":\d+|"[^"]*[^et\d"][^"]*")|"([et])(\d+)"|-?\d+)re");
  const auto places = filtered(std::vector<std::smatch>(std::sregex_iterator(text.begin(), text.end(), use), {}),
                               [](const std::smatch& place) { return !place[1].matched; });
  int runs = 0;
  for_each_seed(150, [&](Random& random) {
    const std::smatch place = random.pick(places);
    const std::string other = place[2] == "t" || (place[2] == "e" && random.one_in(2))
                                  ? fmt::format("\"{}{}\"", place.str(2), std::stoi(place[3]) + random.between(-4, 2))
                                  : std::to_string(random.pick({-1, 0, 1, 2, 7, 1200}));
    try {
      const Graph graph = graph_from_json(std::string(text).replace(place.position(), place.length(), other));
      if (graph.inputs[0].dim(0).op() != Op::Var) return;  // The runtime would refuse the input.
      const GuardedModel model(graph, {});
      for (const int size : {5, 2, 0}) model.run({{"x", random_array(random, Float32, {size})}}), ++runs;
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
    }
  });
  if (std::getenv("TENFOLD_TEST_SEED") != nullptr) return;  // The counts are over all seeds.
  EXPECT_GT(runs, 0);
}

}  // namespace
}  // namespace tenfold
