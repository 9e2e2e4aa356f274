// Reductions over a window that slides along the spatial axes of `x`, [batch, channels, spatial...].
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The greatest element of `x` in each window of `size`. The window moves by `strides` and has its taps `dilations`
/// apart, both 1 by default. `pads` has the padding before each spatial axis and then that after each. With
/// `ceil_mode`, the last window may stick out of the padding.
Tensor max_pool(const Tensor& x, const Shape& size, const Ints& strides = {}, const Exprs& pads = {},
                const Ints& dilations = {}, bool ceil_mode = false);
/// The sum of `x` in each of the windows that max_pool has for `size`, `strides`, `pads`, `dilations` and `ceil_mode`.
Tensor sum_pool(const Tensor& x, const Shape& size, const Ints& strides = {}, const Exprs& pads = {},
                const Ints& dilations = {}, bool ceil_mode = false);
/// The mean of `x` in each of the windows that max_pool has for `size`, `strides`, `pads`, `dilations` and `ceil_mode`.
/// With `count_include_pad`, padding counts as zeros; otherwise it doesn't count.
Tensor average_pool(const Tensor& x, const Shape& size, const Ints& strides = {}, const Exprs& pads = {},
                    const Ints& dilations = {}, bool ceil_mode = false, bool count_include_pad = false);

/// The int64 row-major place, among the spatial axes of `x`, of the first greatest element in each of the windows that
/// max_pool has for `size`, `strides`, `pads`, `dilations` and `ceil_mode`.
Tensor argmax_pool(const Tensor& x, const Shape& size, const Ints& strides = {}, const Exprs& pads = {},
                   const Ints& dilations = {}, bool ceil_mode = false);
/// The image of the spatial shape `image` in which windows of `size`, with `strides`, `pads` and `dilations`, are added
/// up where they overlap. `columns`, [batch, channels * taps, positions], has their elements.
Tensor fold_windows(const Tensor& columns, const Shape& image, const Shape& size, const Ints& strides = {},
                    const Exprs& pads = {}, const Ints& dilations = {});

}  // namespace tenfold::ops
