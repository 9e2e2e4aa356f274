// The decisions are tested from Python. These are the ways in that only C++ has, and a property of all of them.
#include "graph/reads.h"

#include <gtest/gtest.h>

#include <random>

#include "expr/walk.h"
#include "graph/formula.h"
#include "graph/interpret.h"
#include "graph/loop_builder.h"
#include "graph/print.h"
#include "ops/ops.h"

namespace tenfold {
namespace {

TEST(Reads, LibraryOperatorsGetNoChecks) {
  const Tensor x = placeholder({dim("a"), dim("b")}, DType::Float32, "x");
  const Tensor y = placeholder({dim("c"), dim("d")}, DType::Float32, "y");
  const Graph graph({x, y}, {ops::matmul(ops::reshape(x, y.shape()), ops::concatenate({x, y}))});
  EXPECT_EQ(to_string(expand(graph, Target())).find("check("), std::string::npos);
}

TEST(Reads, TheDestinationOfAScatterIsChecked) {
  const Tensor x = placeholder({4}, DType::Float32, "x"), ids = placeholder({}, DType::Int64, "ids");
  const auto shifted = [&](const Expr& by) {
    return scatter(x, {4}, [&](const Index& u) { return Update{{u[0] + by}, x(u)}; }, std::plus<Expr>());
  };
  EXPECT_THROW(shifted(1), InvalidModel);
  EXPECT_FALSE(shifted(0).node().as<Scatter>()->index[0]->has_check);
  EXPECT_TRUE(shifted(ids()).node().as<Scatter>()->index[0]->has_check);
}

TEST(Reads, ALoopProgramMustBeWellFormed) {
  LoopBuilder b;
  EXPECT_THROW(b.end(), InvalidModel);
  EXPECT_THROW(b.finish(), InvalidModel);
  const ArrayRef out = b.output({3}, DType::Int32);
  EXPECT_THROW(b.write(out, {0}, 0.5), InvalidModel);
  b.begin_range(3);
  EXPECT_THROW(b.finish(), InvalidModel);
  b.end();
  EXPECT_EQ(b.finish().size(), 1);
  EXPECT_THROW(b.write(out, {0}, 1), InvalidModel);
}

/// A random index in `leaves`.
Expr random_index(std::mt19937& random, const Exprs& leaves, int depth) {
  if (depth == 0)
    return random() % 4 == 0 ? Expr(static_cast<int>(random() % 5) - 1) : leaves[random() % leaves.size()];
  const Expr a = random_index(random, leaves, depth - 1),
             b = random_index(random, leaves, static_cast<int>(random() % depth));
  const Exprs choices = {a + b, a - b, a * b, a / 2, a % 3, minimum(a, b), maximum(a, b), a};
  return choices[random() % choices.size()];
}

// The interpreter itself refuses a bare read that is out of bounds, which makes the trusted formula the oracle.
TEST(Reads, ACheckedFormulaFailsExactlyWhenItWouldReadOutOfBounds) {
  std::mt19937 random(1);
  const Expr n = dim("n"), m = dim("m");
  const Tensor x = placeholder({n}, DType::Float32, "x"), y = placeholder({m}, DType::Float32, "y");
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    const Expr i = axis(m), k = axis(round % 3 == 0 ? random_index(random, {i, n}, 1) : n, "k");
    const auto index = [&](int depth) { return random_index(random, {i, k, n, m}, depth); };
    const Expr left = index(1), right = index(1);
    const Reduction r = sum(x(index(2)), {k})
                            .where(round % 2 == 0   ? boolean(true)
                                   : round % 4 == 1 ? left < right
                                                    : ne(left, right));
    const Tensor bare = compute(Compute{{i}, r.values, r.reducer, r.axes, r.condition})[0];
    Tensor safe;
    try {
      safe = with_checked_reads(bare.node())[0];
    } catch (const InvalidModel&) {
      ++refused;
    }

    for (int64_t sizes = 0; sizes < 25; ++sizes) {
      const Feed feed = {{"x", HostArray::zeros(DType::Float32, {sizes / 5})},
                         {"y", HostArray::zeros(DType::Float32, {sizes % 5})}};
      const auto error_of = [&](const Tensor& result) -> std::string {
        try {
          interpret(Graph({x, y}, {result}), feed);
          return "";
        } catch (const InvalidInput& error) {
          return error.what();
        }
      };
      SCOPED_TRACE(fmt::format("n = {}, m = {}\n{}", sizes / 5, sizes % 5, to_string(Graph({x, y}, {bare}))));
      if (safe.defined()) {
        ASSERT_EQ(error_of(safe).find("is outside axis") != std::string::npos, !error_of(bare).empty());
      } else if (sizes == 24) {
        ASSERT_NE(error_of(bare), "");
      }
    }
  }
  EXPECT_GT(refused, 20);
  EXPECT_LT(refused, 200);
}

}  // namespace
}  // namespace tenfold
