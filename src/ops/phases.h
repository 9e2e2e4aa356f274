// A transposed convolution as an ordinary one.
#pragma once

#include "ops/window.h"

namespace tenfold::ops {

/// The elements of a transposed convolution that are a stride apart, a phase, all use the same taps. So it is a
/// convolution for the phases with each number of taps, whose outputs are then interleaved into `shape`. Undefined if
/// an axis has both a stride and a dilation, or a stride and a size that is not known.
Tensor conv_transpose_by_phases(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window,
                                int64_t groups, const Shape& shape);

}  // namespace tenfold::ops
