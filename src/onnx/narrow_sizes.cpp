#include "onnx/narrow_sizes.h"

#include <algorithm>

#include "expr/walk.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

bool is_narrowed(const Expr& e) {
  return e.dtype() == DType::Int32 && e.op() == Op::Cast && e.arg(0).dtype() == DType::Int64;
}

/// Moves a conversion to int32 from the operands of `e` to its result.
Expr narrow_last(const Expr& e) {
  constexpr Op exact[] = {Op::Cast, Op::Add, Op::Sub, Op::Mul, Op::Neg, Op::Abs, Op::Div,
                          Op::Mod,  Op::Min, Op::Max, Op::Eq,  Op::Lt,  Op::Le,  Op::Select};
  if (!contains(exact, e.op()) || std::ranges::none_of(e->args, is_narrowed)) return e;
  const Exprs args = mapped(e->args, [](const Expr& arg) {
    if (!is_narrowed(arg)) return arg.dtype() == DType::Int32 ? cast(DType::Int64, arg) : arg;
    const Expr& wide = arg.arg(0);
    require((wide >= INT32_MIN) & (wide <= INT32_MAX), "the size {} doesn't fit in int32", {wide});
    return wide;
  });
  return cast(e.dtype(), e.op() == Op::Cast ? args[0] : make(e.op(), args));
}

}  // namespace

Expr as_size(const Expr& value) { return Rewriter(narrow_last)(cast(DType::Int64, value)); }

}  // namespace tenfold::onnx
