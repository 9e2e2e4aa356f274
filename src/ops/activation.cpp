#include "ops/activation.h"

#include <cmath>
#include <numbers>

#include "ops/pointwise.h"
#include "ops/scalar_functions.h"

namespace tenfold::ops {
namespace {

Expr leaky(Expr x, Expr slope) { return select(x < 0, x * slope, x); }
Expr exponential_linear(Expr x, Expr alpha) { return select(x < 0, alpha * scalar::expm1(x), x); }
Expr logistic(Expr x) { return 1 / (1 + exp(-x)); }
Expr ramp(Expr x, Expr alpha, Expr beta) { return minimum(maximum(x * alpha + beta, 0), 1); }
Expr smooth_relu(Expr x) { return maximum(x, 0) + scalar::log1p(exp(-abs(x))); }

}  // namespace

const Pointwise relu_op("relu", numbers, [](Expr x) { return maximum(x, 0); });
Tensor relu(const Tensor& x) { return relu_op({x}); }

const Pointwise leaky_relu_op("leaky_relu", floats, leaky, {"alpha"});
Tensor leaky_relu(const Tensor& x, double alpha) { return leaky_relu_op({x}, {alpha}); }

const Pointwise prelu_op("prelu", numbers, leaky);
Tensor prelu(const Tensor& x, const Tensor& slope) { return prelu_op({x, slope}); }

const Pointwise thresholded_relu_op("thresholded_relu", floats,
                                    [](Expr x, Expr alpha) { return select(x > alpha, x, 0); }, {"alpha"});
Tensor thresholded_relu(const Tensor& x, double alpha) { return thresholded_relu_op({x}, {alpha}); }

const Pointwise elu_op("elu", floats, exponential_linear, {"alpha"});
Tensor elu(const Tensor& x, double alpha) { return elu_op({x}, {alpha}); }

const Pointwise selu_op("selu", floats,
                        [](Expr x, Expr alpha, Expr gamma) { return gamma * exponential_linear(x, alpha); },
                        {"alpha", "gamma"});
Tensor selu(const Tensor& x, double alpha, double gamma) { return selu_op({x}, {alpha, gamma}); }

const Pointwise celu_op("celu", floats,
                        [](Expr x, Expr alpha) { return select(x < 0, alpha * scalar::expm1(x / alpha), x); },
                        {"alpha"});
Tensor celu(const Tensor& x, double alpha) { return celu_op({x}, {alpha}); }

const Pointwise sigmoid_op("sigmoid", floats, logistic);
Tensor sigmoid(const Tensor& x) { return sigmoid_op({x}); }

const Pointwise hard_sigmoid_op("hard_sigmoid", floats, ramp, {"alpha", "beta"});
Tensor hard_sigmoid(const Tensor& x, double alpha, double beta) { return hard_sigmoid_op({x}, {alpha, beta}); }

const Pointwise swish_op("swish", floats, [](Expr x, Expr alpha) { return x * logistic(alpha * x); }, {"alpha"});
Tensor swish(const Tensor& x, double alpha) { return swish_op({x}, {alpha}); }

const Pointwise hard_swish_op("hard_swish", floats, [](Expr x) { return x * ramp(x, 1.0 / 6, 0.5); });
Tensor hard_swish(const Tensor& x) { return hard_swish_op({x}); }

const Pointwise gelu_op("gelu", floats, [](Expr x) { return 0.5 * x * (1 + erf(x * std::sqrt(0.5))); });
const Pointwise gelu_tanh_op("gelu_tanh", floats, [](Expr x) {
  return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
});
Tensor gelu(const Tensor& x, const std::string& approximate) {
  require_option(approximate, {"none", "tanh"}, "approximate");
  return approximate == "tanh" ? gelu_tanh_op({x}) : gelu_op({x});
}

const Pointwise softplus_op("softplus", floats, smooth_relu);
Tensor softplus(const Tensor& x) { return softplus_op({x}); }

const Pointwise softsign_op("softsign", floats, [](Expr x) { return x / (1 + abs(x)); });
Tensor softsign(const Tensor& x) { return softsign_op({x}); }

const Pointwise mish_op("mish", floats, [](Expr x) { return x * tanh(smooth_relu(x)); });
Tensor mish(const Tensor& x) { return mish_op({x}); }

const Pointwise shrink_op("shrink", floats,
                          [](Expr x, Expr threshold, Expr bias) {
                            return select(x < -threshold, x + bias, select(x > threshold, x - bias, 0));
                          },
                          {"threshold", "bias"});
Tensor shrink(const Tensor& x, double threshold, double bias) { return shrink_op({x}, {threshold, bias}); }

}  // namespace tenfold::ops
