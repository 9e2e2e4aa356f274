// When an algorithm may run that mixes terms which the definition keeps apart, as Winograd's convolution does. Nobody
// should be able to tell, beyond last bits.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// Whether the weights are constant, and those of each index of the first axis dense and of many values. Masks,
/// selections, small integers and few-valued filters are not, and by the definition they often give exact results.
bool looks_trained(const Tensor& weights);

/// Whether the rounding errors of terms as large as `largest` would show in a sum of terms as large as `own`.
Expr dwarfs(const Expr& largest, const Expr& own);

}  // namespace tenfold::ops
