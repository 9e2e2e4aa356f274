// Products of bytes, which the planner arranges for dot-product instructions and the code generator then finds.
#pragma once

#include "expr/expr.h"

namespace tenfold {

/// Whether `e` is an int8 or a uint8 as an int32.
inline bool is_widened_byte(const Expr& e) {
  return e.op() == Op::Cast && e.dtype() == DType::Int32 && is_integer(e.arg(0).dtype()) &&
         size_of(e.arg(0).dtype()) == 1;
}

inline bool is_byte_product(const Expr& e) {
  return e.op() == Op::Mul && is_widened_byte(e.arg(0)) && is_widened_byte(e.arg(1));
}

}  // namespace tenfold
