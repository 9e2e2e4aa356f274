// A transposed convolution as an ordinary one.
#pragma once

#include "ops/window.h"

namespace tenfold::ops {

/// The elements of a transposed convolution that are a stride apart, a phase, all use the same taps. So it is one
/// convolution with outputs for each phase, which are then interleaved into `shape`. Undefined if the phases don't have
/// equally many taps.
Tensor conv_transpose_by_phases(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window,
                                int64_t groups, const Shape& shape);

}  // namespace tenfold::ops
