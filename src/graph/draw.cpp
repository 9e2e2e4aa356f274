#include "graph/draw.h"

#include "graph/operator.h"

namespace tenfold {

MeasuredDim draw(std::string name) {
  const Expr symbol = measured_dim(std::move(name), 1);
  const Tensor drawn = draw(symbol);
  note_measure(drawn);
  return {symbol, drawn};
}

Tensor draw(const Expr& symbol) { return make_node(Measure{symbol}, {}, {{symbol->text, DType::Int64, {0}}})[0]; }

}  // namespace tenfold
