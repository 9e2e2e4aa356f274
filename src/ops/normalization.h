// Operators that rescale a float tensor by statistics. Variances are taken about the mean, and 16-bit floats are
// worked on in float32.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// exp(`x`), divided by its sum along `axis`.
Tensor softmax(const Tensor& x, int64_t axis = -1);
/// The logarithm of the softmax of `x` along `axis`.
Tensor log_softmax(const Tensor& x, int64_t axis = -1);

/// (`x` - `mean`) / sqrt(`variance` + `epsilon`) * `scale` + `bias`. The four vectors have an element for each place
/// along `axis`, and epsilon is a tensor of rank 0.
Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  const Tensor& epsilon, int64_t axis = 1);
/// The batch_norm of `x` by `scale`, `bias`, `mean` and `variance` along `axis`, for an `epsilon` that is a number.
Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double epsilon = 1e-5, int64_t axis = 1);
/// (`x` - mean) / sqrt(variance + `epsilon`) * `scale` + `bias`, with the statistics of `axis` and all later axes.
/// Scale and bias are broadcast to x, and may be left out.
Tensor layer_norm(const Tensor& x, const Tensor& scale = {}, const Tensor& bias = {}, double epsilon = 1e-5,
                  int64_t axis = -1);
/// `x` / sqrt(mean square + `epsilon`) * `scale`, with the mean over `axis` and all later axes. The scale is broadcast
/// to x, and may be left out.
Tensor rms_norm(const Tensor& x, const Tensor& scale = {}, double epsilon = 1e-5, int64_t axis = -1);
/// (`x` - mean) / sqrt(variance + `epsilon`) * `scale` + `bias`, for x of shape [batch, channels, ...]. Each sample has
/// statistics for each of `groups` runs of channels. Scale and bias have an element for each channel.
Tensor group_norm(const Tensor& x, const Expr& groups, const Tensor& scale, const Tensor& bias, double epsilon = 1e-5);
/// `x` / (`bias` + `alpha` * mean square) ^ `beta`, with the mean over the `size` nearest channels, which are axis 1.
Tensor local_response_norm(const Tensor& x, int64_t size, double alpha = 1e-4, double beta = 0.75, double bias = 1);

}  // namespace tenfold::ops
