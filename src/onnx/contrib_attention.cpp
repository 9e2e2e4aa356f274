// ONNX Runtime's own attention operators.
#include "graph/formula.h"
#include "onnx/attention_parts.h"
#include "onnx/contrib_quantized.h"
#include "onnx/converters.h"
#include "ops/broadcast.h"
#include "ops/checks.h"
#include "ops/data_indices.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// From [batch, sequence, heads * width] to [batch, heads, sequence, width].
Tensor heads_first(const Tensor& x, int64_t heads) { return ops::swapaxes(split_heads(x, heads), 1, 2); }
Tensor heads_last(const Tensor& x) { return join_heads(ops::swapaxes(x, 1, 2)); }

/// A scale of 0 stands for the default.
Tensor scores_of(Use& n, const Tensor& queries, const Tensor& keys) {
  const double scale = n.real("scale", 0);
  return attention_scores(ops::widened(queries), keys, scale != 0 ? std::optional(scale) : std::nullopt);
}

Tensor biased(const Tensor& scores, const Tensor& bias) {
  if (!bias.defined()) return scores;
  ops::require_rank(bias, 4, "attention_bias");
  ops::require_broadcast(bias.shape(), scores.shape());
  return scores + ops::astype(bias, scores.dtype());
}

/// Which keys a padding mask leaves, for scores of `shape`. A vector has the end of each sample's keys, and then
/// perhaps the start of each.
Tensor unpadded_keys(const Tensor& mask, const Shape& shape) {
  ops::require_type({mask}, ops::integers);
  const Expr& batch = shape[0];
  if (mask.rank() == 1) {
    const Expr& count = mask.dim(0);
    require(eq(count, batch) | eq(count, 2 * batch),
            "a mask of rank 1 must have one or two numbers for each of {} samples, not {} in all", {batch, count});
    const auto within = [&](const Index& i) {
      const auto number = [&](const Expr& place) { return cast(DType::Int64, mask.padded({place}, 0)); };
      return (i[3] < number(i[0])) & (i[3] >= number(batch + i[0]));
    };
    return compute({batch, 1, 1, shape[3]}, within, "unpadded_keys");
  }
  if (mask.rank() != 2 && mask.rank() != 3) fail<Unsupported>("a mask of rank {} is not supported", mask.rank());
  ops::require_shape(mask, mask.rank() == 2 ? Shape{batch, shape[3]} : Shape{batch, shape[2], shape[3]}, "the mask");
  const Tensor kept = ops::reshape(mask, {batch, 1, mask.rank() == 2 ? 1 : shape[2], shape[3]});
  return ops::greater(kept, ops::asarray(0, mask.dtype()));
}

struct Masks {
  Tensor padding, bias;  ///< Either may be undefined.
  Expr past = 0;         ///< The number of keys before that of the first query.
};

/// The result of Attention, QAttention or MultiHeadAttention.
Tensor attend(Use& n, const Tensor& queries, const Tensor& keys, const Tensor& values, const Masks& masks) {
  Tensor scores = biased(scores_of(n, queries, keys), masks.bias);
  const DType dtype = scores.dtype();
  const Tensor filter = ops::asarray(n.real("mask_filter_value", -10000), dtype);
  if (masks.padding.defined())
    scores = scores + ops::where(unpadded_keys(masks.padding, scores.shape()), ops::asarray(0, dtype), filter);
  if (n.flag("unidirectional")) {
    // A lone query comes after all keys, however many are new.
    const auto earlier = [&](const Index& i) { return (i[1] <= masks.past + i[0]) | eq(scores.dim(2), 1); };
    scores = scores + as_bias(compute(ops::tail(scores.shape(), 2), earlier, "visible_keys"), dtype);
  }
  return ops::astype(heads_last(weighted_values(ops::softmax(scores), values)), queries.dtype());
}

/// Self-attention on the three `projections` of an input. `past` has the keys and the values in one tensor.
Tensors attend_to_self(Use& n, const Tensors& projections, const Tensor& past, Masks masks) {
  n.only("do_rotary", 0);
  n.only("past_present_share_buffer", 0);
  Tensors parts = mapped(projections, [&](const Tensor& x) { return heads_first(x, n.get<int64_t>("num_heads")); });
  Tensor present = past.defined() || n.output_count() > 1 ? ops::stack({parts[1], parts[2]}) : Tensor();
  if (past.defined()) {
    present = ops::concatenate({past, present}, 3);
    parts = {parts[0], ops::pick(present, 0), ops::pick(present, 1)};
    masks.past = past.dim(3);
  }
  return {attend(n, parts[0], parts[1], parts[2], masks), present};
}

/// The columns of `x` that belong to the queries, the keys and the values. One that all columns share is repeated.
Tensors thirds(const Tensor& x, const Exprs& sizes) {
  return !x.defined() || x.size().is(1) ? Tensors(3, x) : ops::split(x, sizes, -1);
}

Exprs equal_thirds(const Tensor& weights) { return Exprs(3, weights.dim(-1) / 3); }

// Each projection is a product of its own, so that its result can have the layout that its reader wants.

Tensors attention(Use& n) {
  n.has_no_effect("rotary_embedding_dim");  // It is for do_rotary.
  ops::require_rank(n[1], 2, "the weights");
  const Exprs sizes = n.has("qkv_hidden_sizes") ? as_exprs(n.list("qkv_hidden_sizes")) : equal_thirds(n[1]);
  ops::require_length(sizes.size(), 3, "qkv_hidden_sizes");
  const Tensors weights = ops::split(n[1], sizes, 1), biases = thirds(n.optional(2), sizes);
  Tensors projections;
  for (int p = 0; p < 3; ++p) projections.push_back(ops::matmul(n[0], weights[p], biases[p]));
  return attend_to_self(n, projections, n.optional(4), {n.optional(3), n.optional(5)});
}

Tensors quantized_attention(Use& n) {
  ops::require_rank(n[1], 2, "the weights");
  const Exprs sizes = equal_thirds(n[1]);
  const Tensors weights = ops::split(n[1], sizes, 1), biases = thirds(n[2], sizes);
  const Tensors scales = thirds(n[4], sizes), zero_points = thirds(n.optional(7), sizes);
  Tensors projections;
  for (int p = 0; p < 3; ++p)
    projections.push_back(
        real_product(n, {n[0], n[3], n.optional(6)}, {weights[p], scales[p], zero_points[p]}, biases[p]));
  return attend_to_self(n, projections, n.optional(8), {n.optional(5), {}});
}

void require_both_or_neither(Use& n, size_t first, std::string_view names) {
  if (n.has_input(first) != n.has_input(first + 1)) fail("it needs both {}, or neither", names);
}

Tensors multi_head_attention(Use& n) {
  if (n[0].rank() == 5 || (n.has_input(1) && n[1].rank() == 5))
    fail<Unsupported>("queries, keys and values that are packed into one input are not supported");
  require_both_or_neither(n, 6, "past_key and past_value");
  const int64_t heads = n.get<int64_t>("num_heads");
  const bool is_projected = n[1].rank() == 4;  // Then keys and values have had their bias.
  const Exprs sizes = {n[0].dim(-1), n[0].dim(-1), n[2].dim(-1) * (is_projected ? heads : 1)};
  const Tensors biases = n.has_input(3) ? ops::split(n[3], sizes) : Tensors(3);
  const auto input = [&](size_t p) {
    if (p == 0 || !is_projected) return heads_first(biases[p].defined() ? n[p] + biases[p] : n[p], heads);
    ops::require_shape(n[p], {n[0].dim(0), heads, n[1].dim(2), n[p].dim(-1)}, "each of key and value");
    return n[p];
  };
  const auto with_past = [&](size_t p) {
    return n.has_input(6) ? ops::concatenate({n[p + 5], input(p)}, 2) : input(p);
  };
  const Tensor keys = with_past(1), values = with_past(2);
  const Masks masks{n.optional(4), n.optional(5), n.has_input(6) ? n[6].dim(2) : 0};
  return {attend(n, input(0), keys, values, masks), keys, values};
}

/// The rows of a table of angles at `positions`, for each token of `x`, [batch, heads, sequence, width].
Tensor angles(const Tensor& table, const Tensor& positions, const Tensor& x) {
  ops::require_rank(table, 2, "each of cos_cache and sin_cache");
  const Shape tokens = {x.dim(0), x.dim(2)};
  const ops::DataIndices row(ops::broadcast_to(positions, tokens), table.dim(0), ops::Negative::IsAnError, "position");
  return compute(
      joined(tokens, {table.dim(1)}), [&](const Index& i) { return table(row({i[0], i[1]}), i[2]); }, "angles");
}

Tensor rotary_embedding(Use& n) {
  n.only("is_packed_batching", 0);
  if (const double scale = n.real("scale", 1); scale != 1)
    fail<Unsupported>("scale={} is not supported, only 1", scale);
  const Expr turned = 2 * n[2].dim(-1);
  const int64_t heads = n.integer("num_heads", 0), stated = n.integer("rotary_embedding_dim", 0);
  if (std::min(heads, stated) < 0) fail("num_heads and rotary_embedding_dim cannot be negative");
  Tensor x = n[0];
  if (x.rank() == 3) {
    const Expr width = maximum(heads > 0 ? x.dim(2) / heads : turned, 1);
    x = ops::swapaxes(ops::reshape(x, {x.dim(0), x.dim(1), x.dim(2) / width, width}), 1, 2);
  }
  ops::require_rank(x, 4, "an input with an axis of heads");
  const Expr wanted = stated > 0 ? stated : x.dim(3);
  require(eq(turned, wanted), "cos_cache has angles for {} elements, not for {}", {turned, wanted});

  // A single number is the position of the first token.
  const Tensor positions = n[1].rank() < 2 ? ops::reshape(n[1], {}) + ops::arange(0, x.dim(2)) : n[1];
  const Tensor y =
      ops::rotary_embedding(x, angles(n[2], positions, x), angles(n[3], positions, x), n.flag("interleaved"));
  return n[0].rank() == 3 ? heads_last(y) : y;
}

/// The queries, keys and values of GroupQueryAttention, which may lie side by side in its first input.
Tensors grouped_heads(Use& n) {
  require_both_or_neither(n, 1, "key and value");
  const int64_t heads = n.get<int64_t>("num_heads"), groups = n.get<int64_t>("kv_num_heads");
  if (std::min(heads, groups) < 1 || std::max(heads, groups) > INT32_MAX)
    fail("it cannot have {} heads in {} groups", heads, groups);
  if (!n.has_input(1)) return ops::split(heads_first(n[0], heads + 2 * groups), {heads, groups, groups}, 1);
  const Tensors parts = {heads_first(n[0], heads), heads_first(n[1], groups), heads_first(n[2], groups)};
  for (int p = 1; p < 3; ++p)
    ops::require_shape(parts[p], ops::replaced(parts[0].shape(), 1, groups), "each of key and value, by head,");
  return parts;
}

/// A softmax in which each head may have one more score, its sink, whose share goes to no key.
Tensor softmax_with_sink(Use& n, const Tensor& scores) {
  const bool is_smooth = n.integer("smooth_softmax", 0) == 1;
  if (!is_smooth && !n.has_input(11)) return ops::softmax(scores);
  const Tensor sinks = n.has_input(11) ? ops::reshape(ops::astype(n[11], scores.dtype()), {scores.dim(1), 1, 1})
                                       : ops::asarray(0, scores.dtype());
  const Tensor peak = ops::maximum(ops::max(scores, -1, true), sinks), weights = ops::exp(scores - peak);
  return weights / (ops::sum(weights, -1, true) + ops::exp(sinks - peak));
}

/// Which of `total` keys each query sees, where the queries have `positions` and each sample has keys up to `last`.
Tensor visible_keys(Use& n, const Tensor& positions, const Tensor& last, const Expr& total) {
  const int64_t window = n.integer("local_window_size", -1);
  const bool is_causal = n.flag("causal", true);
  if (window != -1 && (window < 1 || !is_causal))
    fail("local_window_size must be -1, or positive with causal=1, not {}", window);
  const auto visible = [&](const Index& i) {
    const Expr own = positions(i[0], i[2]), seen = i[3] <= (is_causal ? own : last(i[0]));
    return window > 0 ? seen & (own - i[3] < window) : seen;
  };
  return compute({positions.dim(0), 1, positions.dim(1), total}, visible, "visible_keys");
}

/// The past may have room to spare, as a buffer that is used again has. It grows only if it must.
Tensors group_query_attention(Use& n) {
  for (const Text option : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"}) n.only(option, 0);
  for (const Text option : {"k_quant_type", "v_quant_type"}) {
    if (n.text(option, "NONE") != "NONE") fail<Unsupported>("{} is not supported, only NONE", option);
  }
  for (const Text option : {"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) n.has_no_effect(option);
  require_both_or_neither(n, 3, "past_key and past_value");
  Tensors parts = grouped_heads(n);
  const Expr batch = parts[0].dim(0), tokens = parts[0].dim(2), total = n.size(6);
  const Expr room = n.has_input(3) ? n[3].dim(2) : 0;
  require((tokens <= total) & (total <= room + tokens),
          "total_sequence_length is {}, for a past of {} and {} new tokens", {total, room, tokens});

  // A prompt may be padded on the right, and then has fewer keys than tokens.
  const ops::DataIndices checked(ops::reshape(n[5], {batch}), total, ops::Negative::IsAnError, "seqlens_k");
  const Tensor last = compute({batch}, checked, "last_key");
  const Tensor starts = ops::maximum(last + (1 - tokens), ops::asarray(0, DType::Int64));
  const Tensor positions = ops::expand_dims(starts, {1}) + ops::arange(0, tokens);

  const bool is_interleaved = n.flag("rotary_interleaved");
  const Tensor ids = n.optional(9);
  for (const size_t table : {7, 8}) n.optional(table);  // They have no effect without do_rotary.
  if (n.flag("do_rotary")) {
    const auto of = [&](const Tensor& table) { return angles(table, ids.defined() ? ids : positions, parts[0]); };
    const Tensors tables = {of(n[7]), of(n[8])};
    for (int p = 0; p < 2; ++p) parts[p] = ops::rotary_embedding(parts[p], tables[0], tables[1], is_interleaved);
  }

  const auto present = [&](size_t p) {
    if (!n.has_input(3)) return parts[p];
    const Tensor more = ops::full(ops::replaced(parts[p].shape(), 2, maximum(total - room, 0)), 0, parts[p].dtype());
    return ops::update_cache(ops::concatenate({n[p + 2], more}, 2), parts[p], starts);
  };
  const auto used = [&](const Tensor& all) {
    return compute(ops::replaced(all.shape(), 2, total), [&](const Index& i) { return all(i); }, "used_part");
  };
  const Tensor keys = present(1), values = present(2);
  const Tensor scores = biased(soft_capped(n, scores_of(n, parts[0], used(keys))), n.optional(10));
  const Tensor hidden = ops::asarray(lowest(scores.dtype()), scores.dtype());
  const Tensor weights = softmax_with_sink(n, ops::where(visible_keys(n, positions, last, total), scores, hidden));
  const Tensor attended = weighted_values(weights, used(values), last + 1);
  return {ops::astype(heads_last(attended), n[0].dtype()), keys, values};
}

}  // namespace

Conversions contrib_attention_conversions() {
  return {
      {"com.microsoft::Attention", 7, attention},
      {"com.microsoft::GroupQueryAttention", 7, group_query_attention},
      {"com.microsoft::MultiHeadAttention", 7, multi_head_attention},
      {"com.microsoft::QAttention", 7, quantized_attention},
      {"com.microsoft::RotaryEmbedding", 7, rotary_embedding},
  };
}

}  // namespace tenfold::onnx
