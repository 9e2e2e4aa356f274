#include "graph/print.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "graph/dot.h"
#include "helpers/every_kind.h"

namespace tenfold {
namespace {

TEST(PrintGraph, ShowsEveryKindOfNode) {
  const std::string text = to_string(every_kind());
  for (const char* part : {
           "x: float32[n] = input\n",
           "count: int64[] = input or default\n",
           "constant: float32[3] = constant [0.5, -0.0, 1e-40]  # model.py:12\n",
           "scatter(u0 < rows) constant[clamp(check(0 <= starts[u0], starts[u0]), 3)] = previous + x[u0]",
           "segments: float32[rows - 1] = compute(i0) sum(x[starts[i0] + k] for k < starts[i0 + 1] - starts[i0] if "
           "-5.0 < x[starts[i0] + k]; init scatter[0])",
           "= measure length = count",
           "scaled_prefix(x, length_1, none, flag=true, ints=[1, -2], length=length, ",
           R"(reals=[0.1, -inf], scale=0.1, sizes=[n + 1, 3], text="a \"b\"\n", type=int8))",
           "sums: float32[n] = extern(x) writing sums_1",
           "\n      sums_1[i] = total[]\n",
           "greatest.0: float32[], greatest.1: int64[] = compute() reducer([a0, a1], [b0, b1] -> [select(",
           "require rows < n + 1\n",
           "output argmax = greatest.1\n",
       }) {
    EXPECT_NE(text.find(part), std::string::npos) << part << " is not in\n" << text;
  }
}

TEST(PrintGraph, KeepsNamesApart) {
  const Tensor x = placeholder({dim("n"), dim("n")}, DType::Int32, "a b");
  const Expr j = reduce_axis(x.dim(0), "x"), k = reduce_axis(x.dim(1), "x");
  const Tensor first = compute({}, [&](const Index&) { return max(x(j, k), {j, k}); }, "x");
  const Tensor second = compute({}, [&](const Index&) { return -first(); }, "x");
  EXPECT_EQ("\n" + to_string(Graph({x}, {second})), R"graph(
"a b": int32[n, n_1] = input
x: int32[] = compute() max("a b"[x_1, x_2] for x_1 < n, x_2 < n_1)
x_1: int32[] = compute() -x[]
output output0 = x_1
)graph");
}

TEST(Dot, HasABoxForEachNodeAndAnArrowForEachRead) {
  const Graph graph = every_kind();
  size_t reads = graph.outputs.size();
  for (const Node* node : graph.nodes()) reads += std::ranges::count_if(node->inputs, &Tensor::defined);
  const std::string text = to_dot(graph);
  const auto count = [&](std::string_view part) {
    size_t found = 0;
    for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
    return found;
  };
  EXPECT_EQ(count(" -> "), reads);
  EXPECT_EQ(count("[label=") - count("[label=\" "), graph.nodes().size() + graph.outputs.size());
}

TEST(Dot, NamesStayText) {
  const Tensor x = placeholder({}, DType::Bool, "\"]; a -> b \\N &lt;\n");
  EXPECT_NE(to_dot({{x}, {x}}).find(R"(n0 [label="\"]; a -> b \\N &amp;lt; \nbool[]", )"), std::string::npos);
}

}  // namespace
}  // namespace tenfold
