// Dissolving the arithmetic on shapes that exporters write.
#include "expr/walk.h"
#include "graph/elements.h"
#include "graph/formula.h"
#include "optimize/passes.h"
#include "support/lists.h"

namespace tenfold {

Graph fold_small_tensors(const Graph& graph) {
  Elements elements;
  const Exprs symbols = graph.symbols();
  // A measured dimension is not among these: what uses it must keep depending on its measurement.
  const auto is_of_inputs = [&](const Expr& symbol) { return contains(symbols, symbol); };

  return transform(graph, [&](const Node& node, const Tensors&) {
    Tensors folded;
    if (!node.as<Call>()) return folded;
    for (const Tensor& result : node.outputs()) {
      const std::optional<Exprs> values = elements(result);
      if (!values || !std::ranges::all_of(find_all(*values, Op::Var), is_of_inputs)) return Tensors();
      folded.push_back(
          tensor_of(result.dtype(), mapped(result.shape(), [](const Expr& e) { return e->integer; }), *values));
    }
    return folded;
  });
}

}  // namespace tenfold
