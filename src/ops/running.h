// Running reductions, which give a result for each prefix along an axis. 16-bit floats accumulate in float32.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The running sum of `x` along `axis`: without the element itself if `exclusive`, and from the end if `reverse`.
Tensor cumsum(const Tensor& x, int64_t axis, bool exclusive = false, bool reverse = false);
/// Like cumsum, with the same `axis`, `exclusive` and `reverse`, for the running product of `x`.
Tensor cumprod(const Tensor& x, int64_t axis, bool exclusive = false, bool reverse = false);
/// log(cumsum(exp(`x`))) along `axis`, without overflow.
Tensor logcumsumexp(const Tensor& x, int64_t axis);

}  // namespace tenfold::ops
