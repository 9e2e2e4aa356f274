// Products of 8-bit integers that stand for their distance from a zero point. Sums are int32, and wrap.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// matmul(`a` - `a_zero`, `b` - `b_zero`, `bias`). A zero point has the type of its operand and is broadcast to it.
/// Both, and the int32 `bias`, may be left out.
Tensor integer_matmul(const Tensor& a, const Tensor& b, const Tensor& a_zero = {}, const Tensor& b_zero = {},
                      const Tensor& bias = {});
/// conv(`x` - `x_zero`, `weight` - `weight_zero`, `bias`), with zero points as in integer_matmul, and `strides`,
/// `pads`, `dilations` and `groups` as in conv.
Tensor integer_conv(const Tensor& x, const Tensor& weight, const Tensor& x_zero = {}, const Tensor& weight_zero = {},
                    const Tensor& bias = {}, const Ints& strides = {}, const Exprs& pads = {},
                    const Ints& dilations = {}, int64_t groups = 1);

/// The bytes `x` as `dtype`, int8 or uint8. Where that is another type, all values move by 128.
Tensor shifted_to(const Tensor& x, DType dtype);

}  // namespace tenfold::ops
