// Convolutions of `x`, [batch, channels, spatial...], with any number of spatial axes.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The cross-correlation of `x` with `weight`, [outputs, channels / groups, window...], plus `bias`, [outputs], if it
/// is given. The window moves by `strides` and has its taps `dilations` apart, both 1 by default. `pads` has the number
/// of zeros before each spatial axis and then the number after each. Channels and outputs are divided into `groups`,
/// and an output reads only the channels of its own.
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Ints& strides = {},
            const Exprs& pads = {}, const Ints& dilations = {}, int64_t groups = 1);

/// The transpose of the conv with these `strides`, `pads`, `dilations` and `groups`, applied to `x`, plus `bias` if it
/// is given. `weight` is [channels, outputs / groups, window...]. Pads crop the result, and negative ones extend it.
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Ints& strides = {},
                      const Exprs& pads = {}, const Ints& dilations = {}, int64_t groups = 1);

}  // namespace tenfold::ops
