// ONNX Runtime's own operators on quantized tensors, in terms of the standard ones.
#include "onnx/contrib_quantized.h"

#include "graph/formula.h"
#include "onnx/converters.h"
#include "ops/broadcast.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

Tensor integer_product(Use& n, const Quantized& a, const Quantized& b) {
  return n.as("MatMulInteger", {a.values, b.values, a.zero_point, b.zero_point})[0];
}

/// Three inputs in a row.
Quantized quantized_input(Use& n, size_t first) { return {n[first], n[first + 1], n.optional(first + 2)}; }

Tensor scalar(const Tensor& x) { return ops::reshape(x, {}); }
Tensor zero_point(Use& n, size_t position, DType dtype) {
  return n.has_input(position) ? scalar(n[position]) : ops::asarray(0, dtype);
}

/// What the input at `position` stands for, by the scale and the zero point after it.
Tensor real(Use& n, size_t position) {
  ops::require_type({n[position], n.optional(position + 2)}, ops::integers);
  return ops::dequantize(n[position], scalar(n[position + 1]), zero_point(n, position + 2, n[position].dtype()));
}

/// `y` in the scale at `position` and the zero point after it, whose type is by default that of the first input.
Tensor stored(Use& n, const Tensor& y, size_t position) {
  return ops::quantize(y, scalar(n[position]), zero_point(n, position + 1, n[0].dtype()));
}

Tensor qlinear_concat(Use& n) {
  const size_t count = n.all().size();
  if (count < 5 || count % 3 != 2) fail("it needs a scale and a zero point for its result and for each tensor");
  Tensors parts;
  for (size_t first = 2; first < count; first += 3) parts.push_back(stored(n, real(n, first), 0));
  return ops::concatenate(parts, n.get<int64_t>("axis"));
}

Tensor qlinear_softmax(Use& n) {
  const Tensor x = real(n, 0);
  const int axis = normalize_axis(n.integer("axis", -1), x.rank());
  if (n.get<int64_t>("opset") >= 13) return stored(n, ops::softmax(x, axis), 3);
  const Shape rows = joined(ops::part(x.shape(), 0, axis), {product(ops::tail(x.shape(), axis))});
  return stored(n, ops::reshape(ops::softmax(ops::reshape(x, rows)), x.shape()), 3);
}

/// Unlike AveragePool, it counts what a window has beyond the padding as padding too.
Tensor average_pool(Use& n, const Tensor& x) {
  Tensor usual = n.as("AveragePool", {x})[0];
  if (!n.flag("ceil_mode") || !n.flag("count_include_pad") || n.text("auto_pad", "NOTSET") != "NOTSET") return usual;
  const Shape size = as_exprs(n.list("kernel_shape"));
  return ops::sum_pool(x, size, n.list("strides"), as_exprs(n.list("pads")), n.list("dilations"), true) / product(size);
}

Tensor global_average_pool(Use& n, const Tensor& x) { return n.as("GlobalAveragePool", {x})[0]; }

Tensor qlinear_pool(Use& n, Tensor (*pool)(Use&, const Tensor&)) {
  const Tensor x = real(n, 0);
  if (!n.flag("channels_last")) return stored(n, pool(n, x), 3);
  ops::require_rank_at_least(x, 3, "the input");
  const int last = x.rank() - 1;
  const Tensor y = pool(n, ops::transpose(x, joined(Ints{0, last}, ops::axis_range(1, last))));
  return stored(n, ops::transpose(y, joined(joined(Ints{0}, ops::axis_range(2, last + 1)), {1})), 3);
}

Tensor qgemm(Use& n) {
  Quantized a = quantized_input(n, 0), b = quantized_input(n, 3);
  for (const Tensor& x : {a.values, b.values}) ops::require_rank(x, 2, "each of A and B");
  if (n.flag("transA")) a.values = ops::transpose(a.values);
  if (n.flag("transB")) b.values = ops::transpose(b.values);
  Tensor sums = integer_product(n, a, b);
  if (n.has_input(6)) sums = sums + ops::broadcast_to(n[6], sums.shape());
  const Tensor scale = n.real("alpha", 1) * scalar(a.scale) * b.scale, steps = ops::astype(sums, DType::Float32);
  ops::require_broadcast(scale.shape(), sums.shape());
  if (!n.has_input(7)) return steps * scale;
  return ops::quantize(steps * (scale / scalar(n[7])), ops::asarray(1, DType::Float32), scalar(n[8]));
}

Tensor dynamic_quantize_matmul(Use& n) {
  const Tensors a = n.as("DynamicQuantizeLinear", {n[0]});
  return real_product(n, {a[0], a[1], a[2]}, quantized_input(n, 1), n.optional(4));
}

Tensor matmul_integer_to_float(Use& n) {
  return real_product(n, {n[0], n[2], n.optional(4)}, {n[1], n[3], n.optional(5)}, n.optional(6));
}

/// The layer runs in float32 on the dequantized weights: its inputs and states are not rounded.
Tensors dynamic_quantize_lstm(Use& n) {
  const auto weights = [&](size_t position, size_t scale) {
    ops::require_rank(n[position], 3, "each of W and R");
    const auto by_gate = [&](const Tensor& x) { return ops::reshape(x, {n[position].dim(0), -1, 1}); };
    return ops::dequantize(ops::swapaxes(n[position], 1, 2), by_gate(n[scale]), by_gate(n[scale + 1]));
  };
  Tensors inputs = {n[0], weights(1, 8), weights(2, 10)};
  while (inputs.size() < 8) inputs.push_back(n.optional(inputs.size()));
  return n.as("LSTM", inputs);
}

/// Each of the table's three parts is gathered first, so that the table stays compressed.
Tensor gather_block_quantized(Use& n) {
  const int rank = n[0].rank(), gathered = normalize_axis(n.integer("gather_axis", 0), rank);
  const int blocked = normalize_axis(n.integer("quantize_axis", 1), rank);
  const int64_t bits = n.integer("bits", 4), stated_block = n.integer("block_size", 128);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits must be 2, 4 or 8, not {}", bits);
  if (stated_block < 0) fail("block_size cannot be {}", stated_block);
  const bool is_bytes = n[0].dtype() == DType::UInt8;
  const int64_t codes = is_bytes ? 8 / bits : 1;
  if (codes > 1 && (blocked != rank - 1 || gathered == blocked))
    fail<Unsupported>("packed data must be quantized along its last axis, and gathered along another");
  ops::require_type({n[0], n.optional(3)}, ops::anything);
  ops::require_type({n[1]}, ops::integers);

  const Shape table = ops::replaced(n[0].shape(), rank - 1, n[0].dim(-1) * codes);
  const Expr block = stated_block > 0 ? stated_block : maximum(table[blocked], 1), &rows = table[gathered];
  const Shape blocks = ops::replaced(table, blocked, ceil_div(table[blocked], block));
  require((rows > 0) | eq(n[1].size(), 0), "cannot gather from an empty table", {});
  const Shape shape = ops::spliced(table, gathered, 1, n[1].shape());
  const auto row = [&](const Index& i) {
    return cast(DType::Int64, n[1](ops::part(i, gathered, gathered + n[1].rank())));
  };

  // An element of `x` serves `span` places along the quantized axis, and `x` may have `packed` elements in each byte.
  const auto gather = [&](const Tensor& x, const Shape& whole, const Expr& span, int64_t packed) {
    ops::require_rank(x, rank, "each of scales and zero_points");
    const Shape bytes = ops::replaced(whole, blocked, ceil_div(whole[blocked], packed));
    ops::require_broadcast(x.shape(), bytes);
    const auto element = [&](const Index& i) {
      Index at = ops::spliced(i, gathered, n[1].rank(), {clamp_index(select(row(i) < 0, row(i) + rows, row(i)), rows)});
      const Expr place = at[blocked] / span;
      const Expr held = ops::broadcast_load(x, bytes, ops::replaced(at, blocked, place / packed));
      return packed == 1 ? held : (held >> cast(DType::UInt8, place % packed * bits)) & ((1 << bits) - 1);
    };
    return compute(shape, element, "gather_block");
  };
  const Tensor zero =
      n.has_input(3) ? gather(n[3], blocks, block, codes) : ops::asarray(is_bytes ? 1 << (bits - 1) : 0, n[0].dtype());
  const Tensor y = ops::dequantize(gather(n[0], table, 1, codes), gather(n[2], blocks, block, 1), zero);
  // An index that is out of range gives zeros.
  return compute(
      shape, [&](const Index& i) { return select((row(i) >= -rows) & (row(i) < rows), y(i), 0); }, "in_range");
}

/// The default domain's operator of the same type, which has the same inputs.
Converter standard(Text type) {
  return [type](Use& n) { return n.as(type, {n[0], n[1], n.optional(2)}); };
}

}  // namespace

Tensor real_product(Use& n, const Quantized& a, const Quantized& b, const Tensor& bias) {
  const Tensor sums = ops::astype(integer_product(n, a, b), DType::Float32);
  const auto spread = [](const Tensor& scale) { return ops::widened(scale.size().is(1) ? scalar(scale) : scale); };
  if (a.scale.rank() == 1 && !a.scale.size().is(1)) fail<Unsupported>("a scale for each column of A is not supported");
  const Tensor scale = spread(a.scale) * spread(b.scale);
  ops::require_broadcast(scale.shape(), sums.shape());
  if (bias.defined()) ops::require_broadcast(bias.shape(), sums.shape());
  return ops::astype(bias.defined() ? sums * scale + ops::widened(bias) : sums * scale, b.scale.dtype());
}

Conversions contrib_quantized_conversions() {
  return {
      {"com.microsoft::DequantizeLinear", 7, standard("DequantizeLinear")},
      {"com.microsoft::DynamicQuantizeLSTM", 7, dynamic_quantize_lstm},
      {"com.microsoft::DynamicQuantizeMatMul", 7, dynamic_quantize_matmul},
      {"com.microsoft::GatherBlockQuantized", 7, gather_block_quantized},
      {"com.microsoft::MatMulIntegerToFloat", 7, matmul_integer_to_float},
      {"com.microsoft::QGemm", 7, qgemm},
      {"com.microsoft::QLinearAdd", 7, [](Use& n) { return stored(n, real(n, 0) + real(n, 3), 6); }},
      {"com.microsoft::QLinearAveragePool", 7, [](Use& n) { return qlinear_pool(n, average_pool); }},
      {"com.microsoft::QLinearConcat", 7, qlinear_concat},
      {"com.microsoft::QLinearGlobalAveragePool", 7, [](Use& n) { return qlinear_pool(n, global_average_pool); }},
      {"com.microsoft::QLinearLeakyRelu", 7, [](Use& n) { return stored(n, n.as("LeakyRelu", {real(n, 0)})[0], 3); }},
      {"com.microsoft::QLinearMul", 7, [](Use& n) { return stored(n, real(n, 0) * real(n, 3), 6); }},
      {"com.microsoft::QLinearSigmoid", 7, [](Use& n) { return stored(n, ops::sigmoid(real(n, 0)), 3); }},
      {"com.microsoft::QLinearSoftmax", 7, qlinear_softmax},
      {"com.microsoft::QLinearWhere", 7, [](Use& n) { return stored(n, ops::where(n[0], real(n, 1), real(n, 4)), 7); }},
      {"com.microsoft::QuantizeLinear", 7, standard("QuantizeLinear")},
  };
}

}  // namespace tenfold::onnx
