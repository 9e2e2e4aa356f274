#include "expr/magnitude.h"

#include <algorithm>
#include <span>

namespace tenfold {

bool is_fixed(const Exprs& roots) {
  return std::ranges::none_of(subexpressions(roots), [](const Expr& e) {
    return e.op() == Op::Load || (e.op() == Op::Var && e->estimate == 0);
  });
}

Expr magnitude(const Expr& index, Substitution& known) {
  if (const auto found = known.find(index); found != known.end()) return found->second;
  const Op op = index.op();
  const auto of = [&](const Expr& part) { return magnitude(part, known); };
  const auto bound = [&]() -> Expr {
    const bool grows = op == Op::Add || op == Op::Mul || op == Op::Div || op == Op::Max;
    if (!grows && is_fixed({index})) return abs(cast(DType::Float64, index));
    if (!index->is_index && !is_fixed({index})) return 0x1p31;
    switch (op) {
      case Op::Var: return of(index.extent());
      case Op::Cast: return 1.0;
      case Op::Div: return of(index.arg(0));
      case Op::Mod:
      case Op::Clamp: return of(index.arg(1));
      case Op::Select: return of(index.arg(1)) + of(index.arg(2));
      default: break;
    }
    Expr total = of(index.arg(0));
    for (const Expr& arg : std::span(index->args).subspan(1)) total = op == Op::Mul ? total * of(arg) : total + of(arg);
    return total;
  }();
  return known[index] = bound;
}

Expr fits_in_memory(const Array& array) {
  Substitution known;
  Expr bytes = static_cast<double>(size_of(array.dtype));
  for (const Expr& size : array.shape) bytes = bytes * magnitude(size, known);
  return bytes < 0x1p47;
}

}  // namespace tenfold
