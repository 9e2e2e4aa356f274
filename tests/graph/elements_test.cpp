#include "graph/elements.h"

#include <gtest/gtest.h>

#include "expr/print.h"
#include "helpers/every_kind.h"

namespace tenfold {
namespace {

using enum DType;

std::string elements_of(const Tensor& tensor) {
  const auto elements = Elements()(tensor);
  return elements ? to_string(*elements) : "unknown";
}

Tensor gathered(const Tensor& data, const Tensor& indices) {
  return compute(indices.shape(), [&](const Index& i) {
    const Expr at = indices(i);
    return data(clamp_index(checked(in_bounds({at}, data.shape()), at, "bad index"), data.dim(0)));
  });
}

TEST(Elements, DissolvesAChainOnShapes) {
  const Tensor shape = tensor_of(Int64, {3}, {dim("batch"), dim("sequence"), 384});
  const Tensor picked = gathered(shape, tensor_of(Int64, {2}, {1, 0})), rest = tensor_of(Int64, {1}, {-1});
  const Tensor joined = compute({3}, [&](const Index& i) { return select(i[0] < 2, picked(i), rest(i[0] - 2)); });
  const Tensor free = compute({3}, [&](const Index& i) { return eq(joined(i), -1); });
  EXPECT_EQ(elements_of(free), "[false, false, true]");
  EXPECT_EQ(elements_of(compute({3}, [&](const Index& i) { return select(free(i), 1, joined(i)); })),
            "[sequence, batch, 1]");
  EXPECT_EQ(elements_of(compute({}, [&](const Index&) { return cast(Float32, shape(1)) * 0.5; })),
            "[float32(sequence) * 0.5]");
}

TEST(Elements, UnrollsReductionsAndScatters) {
  const Expr n = dim("n"), k = reduce_axis(3);
  const Tensor shape = tensor_of(Int64, {3}, {n, 4, 5});
  EXPECT_EQ(elements_of(compute({}, [&](const Index&) { return prod(shape(k), {k}).where(ne(k, 1)).init(2); })),
            to_string(Exprs{n * 10}));
  EXPECT_EQ(elements_of(greatest(tensor_of(Float32, {3}, {1, 7, 7}))[1]), "[1]");
  const auto update = [&](const Index& u) { return Update{{u[0] / 2}, n}; };
  EXPECT_EQ(elements_of(scatter(shape, {3}, update, std::plus<Expr>())), to_string(Exprs{n * 3, n + 4, 5}));
}

TEST(Elements, LooksThroughLibraryNodes) {
  const auto twice = [](const Tensors& in, const Attributes&, const Target*) {
    return Tensors{compute(in[0].shape(), [&](const Index& i) { return in[0](i) * 2; })};
  };
  const auto op = std::make_shared<const Operator>(Operator{"twice", {{.expand = twice}}});
  EXPECT_EQ(elements_of(call(op, call(op, {tensor_of(Int32, {2}, {1, 2})}))[0]), "[4, 8]");
}

TEST(Elements, ReadsSingleElementsOfLargeConstants) {
  Exprs squares;
  for (int i = 0; i < 100; ++i) squares.push_back(i * i);
  const Tensor table = tensor_of(Int64, {100}, squares);
  EXPECT_EQ(elements_of(table), "unknown");
  EXPECT_EQ(elements_of(gathered(table, tensor_of(Int64, {1}, {99}))), "[9801]");
}

TEST(Elements, GivesNothingForDataOrDoubtfulChecks) {
  const Tensor x = placeholder({1}, Int64, "x"), table = tensor_of(Int64, {2}, {5, 6});
  const Tensor mixed = compute({3}, [&](const Index& i) { return select(i[0] < 2, table(i), x(0)); });
  EXPECT_EQ(elements_of(mixed), "unknown");
  EXPECT_EQ(elements_of(gathered(mixed, tensor_of(Int64, {1}, {1}))), "[6]");
  EXPECT_EQ(elements_of(gathered(table, tensor_of(Int64, {1}, {2}))), "unknown");
  EXPECT_EQ(elements_of(gathered(table, tensor_of(Int64, {1}, {dim("n")}))), "unknown");
  EXPECT_EQ(elements_of(compute({dim("n")}, [](const Index& i) { return i[0]; })), "unknown");
  EXPECT_EQ(elements_of(tensor_of(Int64, {0, 1000}, {})), "[]");
}

}  // namespace
}  // namespace tenfold
