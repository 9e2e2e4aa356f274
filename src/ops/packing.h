// Small unsigned codes packed densely into words, lowest bits first. Each run along the axis starts a new word.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The uint8 `codes`, each below `radix`, packed along `axis` into words of the unsigned `dtype`. Each `group` of codes
/// are the digits of one number, which takes as few bits as it can.
Tensor pack_codes(const Tensor& codes, int64_t radix, int64_t group = 1, int64_t axis = -1, DType dtype = DType::UInt8);
/// The `count` codes that pack_codes put into `words`, with the same `radix`, `group` and `axis`.
Tensor unpack_codes(const Tensor& words, const Expr& count, int64_t radix, int64_t group = 1, int64_t axis = -1);

}  // namespace tenfold::ops
