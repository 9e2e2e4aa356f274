// The C file's interface, and users' names in it. Its arithmetic and loops are tested beside the native code's.
#include <gtest/gtest.h>

#include <set>

#include "graph/formula.h"
#include "helpers/arrays.h"
#include "helpers/c_model.h"
#include "ops/random.h"

namespace tenfold {
namespace {

TEST(EmittedC, NamesStayText) {
  const std::vector<std::string> names = {"int",         "M_PI_2", "task", "*/ x\n#error", "\"%n{}\\", "a?\?/",
                                          "größe\u202e", "",       "9",    "call"};
  const Expr n = dim("for");
  Tensors inputs, outputs;
  Feed feed;
  for (const std::string& name : names) {
    const Tensor x = inputs.emplace_back(placeholder({n, 2}, DType::Float32, "x" + name));
    const Expr k = reduce_axis(2, name);
    outputs.push_back(compute({n}, [&](const Index& i) { return sum(x(i[0], k), {k}); }, name));
    feed[x.name()] = array_of(DType::Float32, {2, 2}, {1, 2, 3, 5});
  }
  for (const std::string& compiler : c_compilers) {
    const CModel model(Graph(inputs, outputs, names), compiler);
    for (const HostArray& y : model.run(feed)) EXPECT_EQ(numbers_of(y), (Numbers{3, 8}));
    Feed wrong = feed;
    wrong["x\"%n{}\\"].shape = {2, 1};
    EXPECT_EQ(error_of<InvalidInput>([&] { model.run(wrong); }), "dimension 1 of input 'x\"%n{}\\' must be 2, not 1");
  }
}

TEST(EmittedC, DrawsNewNumbersInEachCall) {
  const auto numbers = [] { return ops::random_uniform({1}, 0, DType::Float64, ops::random_key()); };
  const CModel model(Graph({}, {numbers(), numbers()}), c_compilers[0]);
  const auto drawn = mapped(joined(model.run({}), model.run({})), numbers_of);
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), 4);
}

TEST(EmittedC, HoldsWeightsAndDefaultsAndChecksItsInputs) {
  const Expr n = dim("n");
  const HostArray numbers = array_of(DType::Float32, {3}, {0.1, -INFINITY, 1e-42});
  const Tensor table = constant_tensor(DType::Float32, {3}, numbers.data);
  const Tensor ids = placeholder({n}, DType::Int64, "ids");
  const Tensor scale = placeholder({}, DType::Float32, "scale",
                                   constant_tensor(DType::Float32, {}, array_of(DType::Float32, {}, {2}).data));
  const Tensor y = compute({n}, [&](const Index& i) {
    return checked(in_bounds({ids(i)}, {3}), table(clamp_index(ids(i), 3)) * scale(), "100% {{no}} row {}", {ids(i)});
  });
  const Graph graph({ids, scale}, {y});
  const Model native = compile(graph);
  for (const std::string& compiler : c_compilers) {
    const CModel model(graph, compiler);
    Feed feed = {{"ids", array_of(DType::Int64, {2}, {0, 3})}};
    EXPECT_EQ(error_of<InvalidInput>([&] { model.run(feed); }), "100% {no} row 3");
    feed["ids"] = array_of(DType::Int64, {4}, {2, 1, 0, 0});
    EXPECT_EQ(numbers_of(model.run(feed)[0]), numbers_of(run(native, feed)[0]));
    feed["scale"] = array_of(DType::Float32, {}, {-3});
    EXPECT_EQ(numbers_of(model.run(feed)[0]), numbers_of(run(native, feed)[0]));
  }
}

}  // namespace
}  // namespace tenfold
