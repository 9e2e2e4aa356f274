// ONNX Runtime's own operators that join a few standard ones. The planner does its own fusing.
#include "onnx/converters.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// `x`, widened, plus `addend` if that is defined.
Tensor plus(const Tensor& x, const Tensor& addend) {
  const Tensor wide = ops::widened(x);
  return addend.defined() ? wide + ops::broadcast_to(ops::widened(addend), x.shape()) : wide;
}

Tensor inverse_root_mean_square(const Tensor& x, double epsilon, int64_t axis = -1) {
  const Ints axes = ops::axis_range(normalize_axis(axis, x.rank()), x.rank());
  return ops::rsqrt(ops::mean(ops::square(ops::widened(x)), axes, true) + epsilon);
}

Tensors simplified_layer_norm(Use& n) {
  return {n.as("RMSNormalization", {n[0], n[1]})[0],
          inverse_root_mean_square(n[0], n.real("epsilon", 1e-5F), n.integer("axis", -1))};
}

constexpr double bert_epsilon = 1e-12F;

Tensors skip_layer_norm(Use& n) {
  const double epsilon = n.real("epsilon", bert_epsilon);
  const Tensor sum = plus(plus(n[0], n[1]), n.optional(4)), mean = ops::mean(sum, -1, true);
  return {ops::astype(ops::layer_norm(sum, n[2], n.optional(3), epsilon), n[0].dtype()), mean,
          inverse_root_mean_square(sum - mean, epsilon), ops::astype(sum, n[0].dtype())};
}

Tensors skip_simplified_layer_norm(Use& n) {
  const double epsilon = n.real("epsilon", bert_epsilon);
  const Tensor sum = plus(plus(n[0], n[1]), n.optional(3)), gain = inverse_root_mean_square(sum, epsilon);
  return {ops::astype(ops::rms_norm(sum, n[2], epsilon), n[0].dtype()), ops::full(gain.shape(), 0, gain.dtype()), gain,
          ops::astype(sum, n[0].dtype())};
}

/// `real` gives the floats for a part of the input at a position.
Tensors embed(Use& n, const Tensor& position_ids, const std::function<Tensor(size_t, const Tensor&)>& real) {
  ops::require_rank(n[0], 2, "input_ids");
  if (n.has_input(1) != n.has_input(4)) fail("it needs both segment_ids and segment_embedding, or neither");
  const auto rows = [&](size_t table, const Tensor& ids) { return real(table, ops::take(n[table], ids, 0)); };
  const Tensor words = rows(2, n[0]),
               places = rows(3, position_ids.defined() ? position_ids : ops::arange(0, n[0].dim(1)));
  const Tensor sum = plus(plus(words, places), n.has_input(1) ? rows(4, n[1]) : Tensor());

  const Tensor mask = n.has_input(7) ? n[7] : ops::full(n[0].shape(), 0, DType::Int32);
  ops::require_shape(mask, n[0].shape(), "the mask");
  const Tensor lengths = ops::sum(ops::astype(ops::equal(mask, ops::asarray(1, mask.dtype())), DType::Int32), 1);
  const Tensor y = ops::layer_norm(sum, real(5, n[5]), real(6, n[6]), n.real("epsilon", bert_epsilon));
  return {ops::astype(y, words.dtype()), lengths, ops::astype(sum, words.dtype())};
}

Tensors embed_layer_norm(Use& n) {
  n.has_no_effect("mask_index_type");  // It is for shape inference.
  return embed(n, n.optional(8), [](size_t, const Tensor& x) { return x; });
}

/// The five scales follow the mask, and the five zero points follow them.
Tensors quantized_embed_layer_norm(Use& n) {
  n.has_no_effect("mask_index_type");
  return embed(n, {}, [&](size_t position, const Tensor& x) {
    return ops::dequantize(x, ops::reshape(n[position + 6], {}), ops::reshape(n[position + 11], {}));
  });
}

Tensor biased_gelu(Use& n, const Tensor& bias, const std::string& approximate) {
  return ops::astype(ops::gelu(plus(n[0], bias), approximate), n[0].dtype());
}

Tensor fused_matmul(Use& n) {
  const auto operand = [&](Tensor x, Text batch_flag, Text flag) {
    if (n.flag(batch_flag)) {
      // The first axis has the rows.
      ops::require_rank_at_least(x, 3, "an input whose batch is transposed");
      x = ops::transpose(x, joined(ops::axis_range(1, x.rank() - 1), {0, x.rank() - 1}));
    }
    return n.flag(flag) && x.rank() > 1 ? ops::swapaxes(x, -1, -2) : x;
  };
  const Tensor product = ops::matmul(operand(n[0], "transBatchA", "transA"), operand(n[1], "transBatchB", "transB"));
  const double alpha = n.real("alpha", 1);
  return alpha == 1 ? product : product * alpha;
}

/// The node's activation of `x`. `parameter` gives the one of that position and name.
Tensor activated(Use& n, const Tensor& x, const std::function<double(size_t, Text)>& parameter) {
  const std::string name = n.text("activation", "");
  const auto alpha = [&] { return parameter(0, "activation_alpha"); };
  const auto beta = [&] { return parameter(1, "activation_beta"); };
  if (name.empty()) return x;
  if (name == "Clip") return ops::clip(x, ops::asarray(alpha(), x.dtype()), ops::asarray(beta(), x.dtype()));
  if (name == "Elu") return ops::elu(x, alpha());
  if (name == "HardSigmoid") return ops::hard_sigmoid(x, alpha(), beta());
  if (name == "HardSwish") return ops::hard_swish(x);
  if (name == "LeakyRelu") return ops::leaky_relu(x, alpha());
  if (name == "Relu") return ops::relu(x);
  if (name == "Selu") return ops::selu(x, alpha(), parameter(1, "activation_gamma"));
  if (name == "Sigmoid") return ops::sigmoid(x);
  if (name == "Softplus") return ops::softplus(x);
  if (name == "Softsign") return ops::softsign(x);
  if (name == "Tanh") return ops::tanh(x);
  if (name == "ThresholdedRelu") return ops::thresholded_relu(x, alpha());
  fail<Unsupported>("activation '{}' is not supported", printable(name));
}

Tensor fused_gemm(Use& n) {
  ops::require_rank(n[0], 2, "A");
  return activated(n, n.as("Gemm", {n[0], n[1], n.optional(2)})[0],
                   [&](size_t, Text name) { return n.get<double>(name); });
}

Tensor fused_conv(Use& n) {
  using Reals = std::vector<double>;
  const Reals parameters = n.has("activation_params") ? n.get<Reals>("activation_params") : Reals();
  const Tensor y = n.as("Conv", {n[0], n[1], n.optional(2)})[0];
  if (n.has_input(3)) ops::require_shape(n[3], y.shape(), "Z");
  return activated(n, n.has_input(3) ? y + n[3] : y, [&](size_t position, Text) {
    if (position >= parameters.size()) fail("activation_params has only {} values", parameters.size());
    return parameters[position];
  });
}

}  // namespace

Conversions contrib_fused_conversions() {
  return {
      // ONNX Runtime puts these two in the default domain, at any opset.
      {"LayerNormalization", 7, [](Use& n) { return n.as("LayerNormalization", {n[0], n[1], n.optional(2)}); }},
      {"SimplifiedLayerNormalization", 7, simplified_layer_norm},
      {"com.microsoft::BiasGelu", 7, [](Use& n) { return biased_gelu(n, n[1], "none"); }},
      {"com.microsoft::EmbedLayerNormalization", 7, embed_layer_norm},
      {"com.microsoft::FastGelu", 7, [](Use& n) { return biased_gelu(n, n.optional(1), "tanh"); }},
      {"com.microsoft::FusedConv", 7, fused_conv},
      {"com.microsoft::FusedGemm", 7, fused_gemm},
      {"com.microsoft::FusedMatMul", 7, fused_matmul},
      {"com.microsoft::Gelu", 7, [](Use& n) { return ops::gelu(n[0]); }},
      {"com.microsoft::QEmbedLayerNormalization", 7, quantized_embed_layer_norm},
      {"com.microsoft::QuickGelu", 7, [](Use& n) { return ops::swish(n[0], n.real("alpha", 1.702F)); }},
      {"com.microsoft::SkipLayerNormalization", 7, skip_layer_norm},
      {"com.microsoft::SkipSimplifiedLayerNormalization", 7, skip_simplified_layer_norm},
  };
}

}  // namespace tenfold::onnx
