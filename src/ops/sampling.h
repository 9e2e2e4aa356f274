// Operators that read images, [batch, channels, spatial...], at places that come from data.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x` at each point of `grid`, [batch, points..., coordinates], by the `mode` "nearest", "linear" or "cubic". The
/// coordinates start with the last axis, and run from -1 to 1: between the outer edges of the image or, with
/// `align_corners`, the centres of its outer elements. Beyond that, `padding` is "zeros", "border" or "reflection".
Tensor grid_sample(const Tensor& x, const Tensor& grid, const std::string& mode = "linear",
                   const std::string& padding = "zeros", bool align_corners = false);
/// The grid for grid_sample, with the same `align_corners`, that maps the places of an image of the spatial shape
/// `size` by the matrices `theta`, [batch, axes, axes + 1].
Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners = false);

/// For each of `boxes`, [regions, (x1, y1, x2, y2)], which lies in the image of `x` that `images` names, a grid of
/// `size` cells. A cell has the `mode` "avg" or "max" of `samples` squared bilinear samples, or for 0 about one for
/// each pixel. The boxes are multiplied by `scale` and, if `aligned`, moved back by half a pixel.
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& images, const Shape& size, double scale = 1,
                 int64_t samples = 0, const std::string& mode = "avg", bool aligned = true);
/// Like roi_align, with the same `boxes`, `images`, `size` and `scale`, but a cell has the greatest of the whole pixels
/// of `x` that it touches, or 0 if there are none.
Tensor roi_max_pool(const Tensor& x, const Tensor& boxes, const Tensor& images, const Shape& size, double scale = 1);

/// The conv of `x` with `weight`, `bias`, `strides`, `pads`, `dilations` and `groups`, in which each tap is moved by
/// `offsets`, [batch, offset_groups * taps * axes, positions...], and multiplied by `mask`, [batch, offset_groups *
/// taps, positions...], if it is given. Each of `offset_groups` runs of channels has its own.
Tensor deform_conv(const Tensor& x, const Tensor& weight, const Tensor& offsets, const Tensor& bias = {},
                   const Tensor& mask = {}, const Ints& strides = {}, const Exprs& pads = {},
                   const Ints& dilations = {}, int64_t groups = 1, int64_t offset_groups = 1);

}  // namespace tenfold::ops
