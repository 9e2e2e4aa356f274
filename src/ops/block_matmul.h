// Matrix products whose weights are codes of a few bits, with a scale for each block of them.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x`, [..., k], times weights [k, n], plus `bias`, [n], if it is given. `codes` is uint8 [n, blocks, bytes], and
/// holds the weights of each column in `bits`, 2, 4 or 8, lowest first; those past k are ignored. A weight is its code
/// less the zero point of its block, times the scale of its block. `scales` is [n, blocks], and so is `zero_points`,
/// which is by default the middle of the codes' range. With `rounds_input`, each block of `x` is first rounded to 255
/// levels.
Tensor block_matmul(const Tensor& x, const Tensor& codes, const Tensor& scales, const Tensor& zero_points = {},
                    const Tensor& bias = {}, int64_t bits = 4, bool rounds_input = false);

}  // namespace tenfold::ops
