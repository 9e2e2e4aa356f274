// Attention, and the other operators of language models.
#include "graph/formula.h"
#include "onnx/attention_parts.h"
#include "onnx/converters.h"
#include "ops/broadcast.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"

namespace tenfold::onnx {
namespace {

/// An input as [batch, heads, sequence, width]. One of rank 3 has as many heads as `attribute` says.
Tensor by_head(Use& n, size_t position, Text attribute) {
  const Tensor& x = n[position];
  if (x.rank() == 3) return ops::swapaxes(split_heads(x, n.get<int64_t>(attribute)), 1, 2);
  ops::require_rank(x, 4, "an input with an axis of heads");
  const int64_t stated = n.integer(attribute, 0);
  if (stated != 0) ops::require_shape(x, ops::replaced(x.shape(), 1, stated), "an input with that many heads");
  return x;
}

/// The result `y`, [batch, heads, sequence, width], in the form of the first input.
Tensor like_input(Use& n, const Tensor& y) {
  return ops::astype(n[0].rank() == 3 ? join_heads(ops::swapaxes(y, 1, 2)) : y, n[0].dtype());
}

/// Which keys each query may see by its position, for scores of `shape`. Undefined if it may see all.
Tensor visible_keys(Use& n, const Shape& shape) {
  const int64_t left = n.integer("left_window_size", -1), window_right = n.integer("right_window_size", -1);
  if (left < -1 || window_right < -1) fail("a window's size must be -1 or more");
  const int64_t right = n.flag("is_causal") ? 0 : window_right;
  const Tensor lengths = n.optional(6);
  if (left < 0 && right < 0 && !lengths.defined()) return {};
  if (lengths.defined() && n.has_input(4)) fail("it cannot have both nonpad_kv_seqlen and past_key");
  if (lengths.defined()) ops::require_shape(lengths, {shape[0]}, "nonpad_kv_seqlen");

  const auto visible = [&](const Index& i) {
    const Expr query = i[2] + (lengths.defined() ? lengths(i[0]) - shape[2] : n.has_input(4) ? n[4].dim(2) : 0);
    Expr seen = lengths.defined() ? i[3] < lengths(i[0]) : boolean(true);
    if (left >= 0) seen = seen & (query - i[3] <= left);
    return right >= 0 ? seen & (i[3] - query <= right) : seen;
  };
  return compute({lengths.defined() ? shape[0] : 1, 1, shape[2], shape[3]}, visible, "visible_keys");
}

/// What the masks add to `scores`. Undefined if there are none.
Tensor attention_bias(Use& n, const Tensor& scores) {
  const DType dtype = scores.dtype();
  const Tensor visible = visible_keys(n, scores.shape());
  if (!n.has_input(3)) return visible.defined() ? as_bias(visible, dtype) : Tensor();

  Tensor mask = n[3].dtype() == DType::Bool ? as_bias(n[3], dtype) : ops::astype(n[3], dtype);
  if (n.opset() >= 24 && mask.rank() > 0 && mask.dim(-1) != scores.dim(3)) {
    const Exprs none(mask.rank(), 0);
    const Exprs after = ops::replaced(none, mask.rank() - 1, scores.dim(3) - mask.dim(-1));
    require(after.back() >= 0, "the mask covers {} keys, but there are only {}", {mask.dim(-1), scores.dim(3)});
    mask = ops::pad(mask, none, after, "constant", ops::asarray(lowest(dtype), dtype));
  }
  ops::require_broadcast(mask.shape(), scores.shape());
  return visible.defined() ? mask + as_bias(visible, dtype) : mask;
}

Tensors attention(Use& n) {
  if (n.has_input(4) != n.has_input(5)) fail("it needs both past_key and past_value, or neither");
  const auto with_past = [&](size_t position) {
    const Tensor fresh = by_head(n, position, "kv_num_heads");
    return n.has_input(position + 3) ? ops::concatenate({n[position + 3], fresh}, 2) : fresh;
  };
  const Tensor queries = ops::widened(by_head(n, 0, "q_num_heads")), keys = with_past(1), values = with_past(2);
  const DType working = queries.dtype();

  const auto scale = n.has("scale") ? std::optional(n.get<double>("scale")) : std::nullopt;
  const Tensor scores = attention_scores(queries, keys, scale), capped = soft_capped(n, scores);
  const Tensor bias = attention_bias(n, scores), lengths = n.optional(6);
  Tensor biased = bias.defined() ? capped + bias : capped;
  if (lengths.defined()) {
    // The padding of a cache may hold anything, and no bias hides a NaN.
    const Tensor is_key = ops::less(ops::arange(0, scores.dim(3)), ops::reshape(lengths, {scores.dim(0), 1, 1, 1}));
    biased = ops::where(is_key, biased, ops::asarray(lowest(working), working));
  }
  Tensor weights = ops::astype(ops::softmax(ops::astype(biased, n.type("softmax_precision", working))), working);
  // A query that sees no key gives zeros. Causality alone always leaves it one.
  if (n.has_input(3) || n.has_input(6) || n.integer("left_window_size", -1) >= 0) {
    const Tensor peak = ops::max(bias.rank() > 0 ? bias : ops::reshape(bias, {1}), -1, true);
    weights = ops::where(ops::equal(peak, ops::asarray(lowest(working), working)), ops::asarray(0, working), weights);
  }

  const Tensors stages = {scores, capped, biased, weights};
  const int64_t shown = n.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) fail("qk_matmul_output_mode must be from 0 to 3, not {}", shown);
  const Tensor attended = weighted_values(weights, values, lengths);
  return {like_input(n, attended), keys, values, ops::astype(stages[shown], n[0].dtype())};
}

Tensor rotary_embedding(Use& n) {
  const Tensor x = by_head(n, 0, "num_heads");
  const int64_t width = n.integer("rotary_embedding_dim", 0);
  const auto table = [&](size_t position) {
    const Tensor rows = n.has_input(3) ? ops::take(n[position], n[3], 0) : n[position];
    return ops::broadcast_to(rows, {x.dim(0), x.dim(2), (width == 0 ? x.dim(3) : width) / 2});
  };
  return like_input(n, ops::rotary_embedding(x, table(1), table(2), n.flag("interleaved")));
}

Tensors linear_attention(Use& n) {
  n.has_no_effect("chunk_size");  // It is a hint.
  const std::string rule = n.text("update_rule", "gated_delta");
  ops::require_option(rule, {"linear", "gated", "delta", "gated_delta"}, "update_rule");
  const int64_t key_heads = n.get<int64_t>("kv_num_heads"), query_heads = n.get<int64_t>("q_num_heads");
  const int64_t heads = n.integer("v_num_heads", 0) == 0 ? key_heads : n.get<int64_t>("v_num_heads");
  const auto input = [&](size_t position, int64_t count) { return split_heads(ops::widened(n[position]), count); };
  const Tensor keys = shared_by(input(1, key_heads), heads, 2), values = input(2, heads);
  const Tensor queries = shared_by(input(0, query_heads), std::max(heads, query_heads), 2);
  const Expr &batch = keys.dim(0), &tokens = keys.dim(1), &width = keys.dim(3);

  const Tensor state = n.has_input(3) ? n[3] : ops::full({batch, heads, width, values.dim(3)}, 0, n[0].dtype());
  const Tensor decay =
      rule.starts_with("gated") ? ops::broadcast_to(ops::exp(input(4, heads)), keys.shape()) : Tensor();
  const Tensor rate =
      rule.ends_with("delta") ? ops::broadcast_to(ops::widened(n[5]), {batch, tokens, heads}) : Tensor();
  Tensors results = ops::linear_attention(ops::reshape(queries, {batch, tokens, heads, queries.dim(2) / heads, width}),
                                          keys, values, ops::widened(state), decay, rate, n.output_count() > 2);
  const double scale = n.real("scale", 0);
  results[0] = join_heads(results[0] * (scale != 0 ? scale : 1 / sqrt(cast(DType::Float64, width))));
  for (size_t r = 0; r < results.size(); ++r) results[r] = ops::astype(results[r], (r == 0 ? n[0] : state).dtype());
  return results;
}

Tensors causal_conv(Use& n) {
  for (const Tensor& x : {n[0], n[1]}) ops::require_rank(x, 3, "each of input and weight");
  const std::string activation = n.text("activation", "none");
  ops::require_option(activation, {"none", "silu", "swish"}, "activation");
  const std::optional<int64_t> channels = n[1].dim(0).as_int();
  if (!channels) fail<Unsupported>("the number of filters must be fixed, but is {}", n[1].dim(0));
  const int64_t dilation = n.integer("dilation", 1);
  const Expr length = n[0].dim(2), history = (n[1].dim(2) - 1) * dilation;
  const Shape state = ops::replaced(n[0].shape(), 2, history);
  if (n.has_input(3)) ops::require_shape(n[3], state, "past_state");

  const Tensor whole = ops::concatenate({n.has_input(3) ? n[3] : ops::full(state, 0, n[0].dtype()), n[0]}, 2);
  // One position more than is wanted lets the window fit when the input is empty.
  const Tensor sums = ops::conv(ops::widened(whole), ops::widened(n[1]), n.has_input(2) ? ops::widened(n[2]) : Tensor(),
                                {}, {0, 1}, {dilation}, *channels);
  const Tensor y = ops::split(sums, {length, 1}, 2)[0];
  return {ops::astype(activation == "none" ? y : ops::swish(y), n[0].dtype()),
          ops::split(whole, {length, history}, 2)[1]};
}

Tensor tensor_scatter(Use& n) {
  const std::string mode = n.text("mode", "linear");
  ops::require_option(mode, {"linear", "circular"}, "mode");
  const Tensor starts = n.has_input(2) ? n[2] : ops::full({n[0].dim(0)}, 0, DType::Int64);
  return ops::update_cache(n[0], n[1], starts, n.integer("axis", -2), mode == "circular");
}

Tensor grouped_matmul(Use& n) {
  return ops::grouped_matmul(n[0], n.integer("transB", 0) != 0 ? ops::swapaxes(n[1], 1, 2) : n[1], n[2], n.optional(3));
}

}  // namespace

Conversions attention_conversions() {
  return {
      {"Attention", 23, attention},
      {"CausalConvWithState", 27, causal_conv},
      {"GroupedMatMul", 29, grouped_matmul},
      {"LinearAttention", 27, linear_attention},
      {"RotaryEmbedding", 23, rotary_embedding},
      {"TensorScatter", 24, tensor_scatter},
  };
}

}  // namespace tenfold::onnx
