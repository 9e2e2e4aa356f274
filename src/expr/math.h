// Math functions and 16-bit floats, written as formulas in the operations that every target has.
#pragma once

#include "expr/expr.h"

namespace tenfold {

/// A rewrite rule. Replaces an Exp, Log, Tanh, Erf, Sin, Cos or Pow of float32 or float64 by range reduction and a
/// polynomial, with no branches or tables. Returns any other expression as it is.
Expr lower_math(const Expr& e);

/// Conversions between float32 and the uint16 bits of a float16 or bfloat16, rounding to nearest even.
Expr half_bits_to_float(DType half, const Expr& bits);
Expr float_to_half_bits(DType half, const Expr& value);

}  // namespace tenfold
