// The rules that run whenever an expression is built. For use within this folder.
#pragma once

#include "expr/expr.h"

namespace tenfold {

/// The simplest known form of a well-typed operation whose arguments are not all constant.
Expr simplify(Op op, DType dtype, Exprs args);

/// The operation applied to two arguments at a time, from the left.
Expr fold_pairs(Op op, const Exprs& args);

}  // namespace tenfold
