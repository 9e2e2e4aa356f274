// What each operation means on single values. Constant folding and the interpreter share this definition.
#pragma once

#include <span>

#include "expr/expr.h"

namespace tenfold {

/// A value of any element type: floats in `real`, rounded to their type; the rest in `integer`, wrapped to theirs.
struct Scalar {
  DType dtype = DType::Int64;
  int64_t integer = 0;
  double real = 0;

  static Scalar of_integer(DType dtype, int64_t value);
  static Scalar of_real(DType dtype, double value);
  /// From and to memory, which need not be aligned.
  static Scalar read(DType dtype, const void* address);
  void write(void* address) const;
};

/// Applies any operation other than a leaf, Check or Masked. `dtype` is the type of the result.
Scalar evaluate(Op op, DType dtype, std::span<const Scalar> args);

Expr constant(const Scalar& value);
Scalar scalar_of(const Expr& constant);

}  // namespace tenfold
