// Resampling a tensor on another grid.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x` resampled to `shape`, by the `mode` "nearest", "linear" or "cubic". Edges repeat.
///
/// `coordinates` says where element i of an axis of new size m lies on the old axis of size n, with the scale s:
///  - "half_pixel": at (i + 1/2) / s - 1/2
///  - "pytorch_half_pixel": likewise, but at 0 if m is 1
///  - "half_pixel_symmetric": likewise, but moved so that the two axes have one centre
///  - "tf_half_pixel_for_nn": at (i + 1/2) / s
///  - "asymmetric": at i / s
///  - "align_corners": at i (n - 1) / (m - 1)
///
/// `scales` has s for each axis, and is m / n by default. `rounding` picks the nearest element: "round_prefer_floor",
/// "round_prefer_ceil", "floor" or "ceil". `cubic_a` is the slope of the cubic kernel at 1. With `exclude_outside`,
/// taps beyond an edge are left out, and the others weigh more.
Tensor resize(const Tensor& x, const Shape& shape, const std::string& mode = "nearest",
              const std::string& coordinates = "half_pixel", const std::vector<double>& scales = {},
              const std::string& rounding = "round_prefer_floor", double cubic_a = -0.75, bool exclude_outside = false);

/// Each size of `shape` times the matching one of `scales`, rounded down.
Shape scaled_shape(const Shape& shape, const std::vector<double>& scales);

}  // namespace tenfold::ops
