// Linear quantization: floats stored as integers on an even grid.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x` / `scale`, rounded with ties to even, plus `zero_point`, saturated to the integer type of the zero point. All
/// three are broadcast together.
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point);
/// (`x` - `zero_point`) * `scale`, in the type of the scale. All three are broadcast together.
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point);

}  // namespace tenfold::ops
