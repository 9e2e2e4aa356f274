// Index arithmetic assumes that nothing overflows. These let a program test that, in floats.
#pragma once

#include "expr/index.h"
#include "expr/walk.h"

namespace tenfold {

/// Whether the expressions use only constants and dimensions, and so are the same throughout a call.
bool is_fixed(const Exprs& roots);

/// A float in dimensions that is at least as large as `index`, of either sign. An axis whose extent comes from data
/// counts as below 2^31. `known` remembers results between calls.
Expr magnitude(const Expr& index, Substitution& known);

/// That an array is smaller than any machine's memory is large, so that the sizes of all arrays can be added.
Expr fits_in_memory(const Array& array);

}  // namespace tenfold
