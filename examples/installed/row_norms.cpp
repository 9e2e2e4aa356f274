// Compiles a formula, runs it, and saves it for serve.c.
#include <tenfold/tenfold.h>

#include <iostream>

using namespace tenfold;

int main(int argc, char** argv) {
  const Expr rows = dim("rows"), k = reduce_axis(2);
  const Tensor x = placeholder({rows, 2}, DType::Float32, "x");
  const Tensor squares = compute({rows}, [&](const Index& i) { return sum(x(i[0], k) * x(i[0], k), {k}); });
  const Tensor norms = compute({rows}, [&](const Index& i) { return sqrt(squares(i)); });
  const Model model = compile(Graph({x}, {norms}));

  const std::vector<float> points = {3, 4, 5, 12};
  const std::vector<Model::Output> outputs = model.run({{"x", points.data(), TENFOLD_FLOAT32, {2, 2}}});
  const std::span<float> result = outputs[0].as<float>();
  std::cout << result[0] << ' ' << result[1] << '\n';

  if (argc > 1) model.save(argv[1]);
}
