// The activation functions of neural networks, applied to each element.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// max(`x`, 0). A NaN stays.
Tensor relu(const Tensor& x);
/// `x`, times `alpha` where it is negative.
Tensor leaky_relu(const Tensor& x, double alpha = 0.01);
/// `x`, times `slope` where it is negative. The two are broadcast together.
Tensor prelu(const Tensor& x, const Tensor& slope);
/// `x` where it exceeds `alpha`, and 0 elsewhere.
Tensor thresholded_relu(const Tensor& x, double alpha = 1);
/// `x` where it is positive, and `alpha` (exp(x) - 1) elsewhere.
Tensor elu(const Tensor& x, double alpha = 1);
/// `gamma` elu(`x`, `alpha`).
Tensor selu(const Tensor& x, double alpha = 1.6732632423543772, double gamma = 1.0507009873554805);
/// `x` where it is positive, and `alpha` (exp(x / alpha) - 1) elsewhere.
Tensor celu(const Tensor& x, double alpha = 1);
/// 1 / (1 + exp(-`x`)).
Tensor sigmoid(const Tensor& x);
/// `alpha` `x` + `beta`, clipped to [0, 1].
Tensor hard_sigmoid(const Tensor& x, double alpha = 0.2, double beta = 0.5);
/// `x` sigmoid(`alpha` x), which is also called SiLU.
Tensor swish(const Tensor& x, double alpha = 1);
/// `x` hard_sigmoid(x, 1/6, 1/2).
Tensor hard_swish(const Tensor& x);
/// `x` times the normal distribution function of x: exact if `approximate` is "none", or by "tanh".
Tensor gelu(const Tensor& x, const std::string& approximate = "none");
/// log(1 + exp(`x`)), without overflow.
Tensor softplus(const Tensor& x);
/// `x` / (1 + |x|).
Tensor softsign(const Tensor& x);
/// `x` tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// 0 where |`x`| is at most `threshold`, and elsewhere x moved toward 0 by `bias`.
Tensor shrink(const Tensor& x, double threshold = 0.5, double bias = 0);

}  // namespace tenfold::ops
