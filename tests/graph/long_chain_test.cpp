// No walk over a graph may recurse along its nodes, or take more than linear time.
#include <gtest/gtest.h>

#include <algorithm>

#include "graph/cost.h"
#include "graph/dot.h"
#include "graph/elements.h"
#include "graph/json.h"
#include "graph/print.h"
#include "graph/retype.h"
#include "helpers/every_kind.h"

namespace tenfold {
namespace {

TEST(LongChain, GoesThroughEveryWalk) {
  constexpr int length = 100'000;
  const auto add_one = [](const Tensors& in, const Attributes&, const Target*) {
    return Tensors{compute({}, [&](const Index&) { return in[0]() + 1; })};
  };
  const OperatorRef op = define_operator({"add_one", {{.expand = add_one}}});
  Tensors last = {tensor_of(DType::Float32, {}, {0})};
  for (int i = 0; i < length; ++i) last = i % 2 ? call(op, last) : add_one(last, {}, nullptr);
  const Graph graph({}, last);

  EXPECT_EQ(Elements()(last[0]), Exprs{float{length}});
  EXPECT_EQ(flops(graph).as_int(), length);
  EXPECT_EQ(bytes_moved(graph).as_int(), 8 * length);
  EXPECT_EQ(std::ranges::count(to_string(graph), '\n'), length + 2);
  EXPECT_EQ(std::ranges::count(to_dot(graph), '>'), length + 1);
  const Graph rewritten = expand(astype(graph_from_json(to_json(graph)), DType::Float64), Target());
  EXPECT_EQ(numbers_of(interpret(rewritten, {})[0]), Numbers{length});
}

}  // namespace
}  // namespace tenfold
