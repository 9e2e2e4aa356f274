#include "graph/cost.h"

#include <gtest/gtest.h>

#include "expr/print.h"
#include "helpers/every_kind.h"

namespace tenfold {
namespace {

using enum DType;

class Cost : public testing::Test {
 protected:
  template <class Formula>
  static std::string_view class_of(const Shape& shape, Formula formula) {
    return name_of(fusion_class(compute(shape, formula).node()));
  }

  const Expr m = dim("m"), n = dim("n"), k = reduce_axis(n);
  const Tensor a = placeholder({m, n}, Float32, "a"), square = placeholder({n, n}, Float32, "square");
  const Tensor row = placeholder({n}, Float32, "row"), ids = placeholder({4}, Int64, "ids");
};

TEST_F(Cost, ClassFollowsFromTheIndices) {
  EXPECT_EQ(class_of({m, n}, [&](const Index& i) { return exp(a(i)); }), "elementwise");
  EXPECT_EQ(class_of({m, n}, [&](const Index& i) { return a(i) + row(i[1]); }), "broadcast");
  EXPECT_EQ(class_of({n, n}, [&](const Index& i) { return square(i[1], i[0]); }), "injective");
  EXPECT_EQ(class_of({n / 2}, [&](const Index& i) { return row(i); }), "injective");
  EXPECT_EQ(class_of({4}, [&](const Index& i) { return row(ids(i)); }), "injective");
  EXPECT_EQ(class_of({m}, [&](const Index& i) { return sum(a(i[0], k) * a(i[0], k), {k}); }), "reduction");
  EXPECT_EQ(class_of({m}, [&](const Index& i) { return max(a(i[0], k) * row(k), {k}); }), "reduction");
  EXPECT_EQ(class_of({m}, [&](const Index& i) { return sum(a(i[0], k) * row(k), {k}); }), "contraction");
  EXPECT_EQ(fusion_class(running_sums(row).node()), FusionClass::Opaque);
}

TEST_F(Cost, IndexArithmeticIsFree) {
  const Expr i = axis(m), x = row(k);
  EXPECT_EQ(operation_count({a.padded({i * 2 - 1, k % 3}, 0), row(ids(0) + 1)}), 0);
  EXPECT_EQ(operation_count({fma(x, x, x)}), 2);
  EXPECT_EQ(operation_count({exp(x) * exp(x), exp(x)}), 2);
  EXPECT_EQ(operation_count({select(x > 0, x, -x)}), 3);
}

TEST_F(Cost, OfAMatrixProduct) {
  const Tensor y =
      compute({m, n}, [&](const Index& i) { return sum(a(i[0], k) * square(k, i[1]), {k}).init(row(i[1])); });
  EXPECT_EQ(flops(y.node()), 2 * m * n * n);
  EXPECT_EQ(bytes_moved(y.node()), 4 * (2 * m * n + n * n + n));

  const Graph graph({a, square, row}, {compute({m, n}, [&](const Index& i) { return tanh(y(i)); })});
  EXPECT_EQ(flops(graph), 2 * m * n * n + m * n);
  EXPECT_EQ(flops(graph.substitute({{"m", 2}, {"n", 3}})).as_int(), 42);
  EXPECT_EQ(bytes_moved(graph), 4 * (4 * m * n + n * n + n));
}

TEST_F(Cost, AGatherReadsOnlyItsRows) {
  const Tensor y = compute({4, n}, [&](const Index& i) { return a(ids(i[0]), i[1]); });
  EXPECT_EQ(bytes_moved(y.node()), 32 * n + 32);
}

TEST_F(Cost, VaryingExtentsCountWithTheirMean) {
  const Tensor triangle = compute({n}, [&](const Index& i) {
    const Expr j = reduce_axis(i[0]);
    return sum(row(j), {j});
  });
  EXPECT_EQ(flops(triangle.node()), n * (n / 2));
  EXPECT_EQ(bytes_moved(triangle.node()), 8 * n);
  const Tensor segments = compute({3}, [&](const Index& i) {
    const Expr j = reduce_axis(ids(i[0] + 1) - ids(i));
    return sum(row(ids(i) + j), {j});
  });
  EXPECT_EQ(flops(segments.node()), round_up(n, 3));
}

TEST_F(Cost, ExpansionKeepsTheFlops) {
  const Graph graph = every_kind();
  EXPECT_EQ(estimate(flops(graph)), estimate(flops(expand(graph, Target()))));
  EXPECT_GT(estimate(flops(graph)), 0);
}

}  // namespace
}  // namespace tenfold
