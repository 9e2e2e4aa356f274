// Linear quantization: floats stored as integers on an even grid, or as narrow floats.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x` / `scale`, rounded with ties to even, plus `zero_point`, saturated to the type of the zero point. All three
/// are broadcast together. For a float type the rounding is its own, and `saturate` is as in narrow.
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, bool saturate = true);
/// (`x` - `zero_point`) * `scale`, in the type of the scale. All three are broadcast together.
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point);
/// `x` with each element repeated `block` times along `axis`, and cut to `size` there. Only the last block may be cut.
Tensor repeat_blocks(const Tensor& x, int64_t axis, int64_t block, const Expr& size);
/// The least and the greatest of 0 and the elements of `x`, found in one pass.
Tensors range_with_zero(const Tensor& x);

}  // namespace tenfold::ops
