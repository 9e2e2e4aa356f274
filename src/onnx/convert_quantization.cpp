// Operators that turn floats into integers or narrow floats and back, and those that pack their bits.
#include <bit>

#include "graph/formula.h"
#include "onnx/converters.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"

namespace tenfold::onnx {
namespace {

/// A scale or zero point, for the whole input, for each place along an axis or for each block of it, made to broadcast.
Tensor spread(Use& n, const Tensor& parameter) {
  const int64_t axis = n.integer("axis", 1), block = n.integer("block_size", 0);
  if (parameter.size().is(1)) return ops::reshape(parameter, {});
  const int along = normalize_axis(axis, n[0].rank());
  const Expr& size = n[0].dim(along);
  if (block == 0) return ops::reshape(parameter, ops::replaced(Shape(n[0].rank(), 1), along, size));
  ops::require_rank(parameter, n[0].rank(), "each of scale and zero point");
  ops::require_shape(parameter, ops::replaced(n[0].shape(), along, parameter.dim(along)),
                     "each of scale and zero point");
  return ops::repeat_blocks(parameter, along, block, size);
}

Tensor quantize(Use& n) {
  const DType precision = n.type("precision", is_float(n[1].dtype()) ? n[1].dtype() : DType::Float32);
  const DType stored = n.type("output_dtype", n.has_input(2) ? n[2].dtype() : DType::UInt8);
  const Tensor zero_point = n.has_input(2) ? n[2] : ops::asarray(0, stored);
  if (zero_point.dtype() != stored) fail("output_dtype is {}, but the zero point is {}", stored, zero_point.dtype());
  return ops::quantize(ops::astype(n[0], precision), spread(n, ops::astype(n[1], precision)), spread(n, zero_point),
                       n.flag("saturate", true));
}

Tensor dequantize(Use& n) {
  const DType result = n.type("output_dtype", n[1].dtype());
  const Tensor scale = is_storage(n[1].dtype()) ? ops::astype(n[1], DType::Float32) : ops::astype(n[1], result);
  const Tensor zero_point = n.has_input(2) ? n[2] : ops::asarray(0, n[0].dtype());
  return ops::astype(ops::dequantize(n[0], spread(n, scale), spread(n, zero_point)), result);
}

Tensors dynamic_quantize(Use& n) {
  const Tensors range = ops::range_with_zero(n[0]);
  const Tensor &low = range[0], &high = range[1];
  const Tensor scale = ops::where(ops::equal(low, high), ops::asarray(1, low.dtype()), (high - low) / 255);
  const Tensor zero_point = ops::quantize(-low, scale, ops::asarray(0, DType::UInt8));
  return {ops::quantize(n[0], scale, zero_point), scale, zero_point};
}

int64_t block_size(Use& n) {
  const int64_t block = n.get<int64_t>("block_size");
  if (block < 16 || block > 1 << 20 || !std::has_single_bit<uint64_t>(block))
    fail("block_size must be a power of two from 16 to 2^20, not {}", block);
  return block;
}

Tensor matmul_of_codes(Use& n) {
  const int64_t depth = n.get<int64_t>("K"), columns = n.get<int64_t>("N"), bits = n.integer("bits", 4),
                block = block_size(n), level = n.integer("accuracy_level", 0);
  n.only("weight_prepacked", 0);
  if (bits != 2 && bits != 4 && bits != 8) fail<Unsupported>("bits must be 2, 4 or 8, not {}", bits);
  if (level < 0 || level > 4) fail("accuracy_level must be from 0 to 4, not {}", level);
  if (depth < 0 || columns < 0) fail("K and N cannot be negative");
  if (n.has_input(4)) fail<Unsupported>("g_idx, which reorders the blocks, is not supported");
  require(eq(n[0].dim(-1), depth), "the input has {} columns, but K is {}", {n[0].dim(-1), depth});

  const Expr blocks = ceil_div(depth, block);
  ops::require_shape(n[1], {columns, blocks, block * bits / 8}, "the weights");
  Tensor zero_points = n.optional(3);
  if (zero_points.defined() && zero_points.dtype() == DType::UInt8) {
    zero_points =
        ops::unpack_codes(ops::reshape(zero_points, {columns, ceil_div(blocks * bits, 8)}), blocks, 1 << bits);
  }
  const auto by_block = [&](const Tensor& t) { return t.defined() ? ops::reshape(t, {columns, blocks}) : t; };
  // Levels up to 3 permit 16-bit floats, which would gain nothing here.
  return ops::block_matmul(n[0], n[1], by_block(n[2]), by_block(zero_points), n.optional(5), bits, level == 4);
}

/// What the sixteen codes of bitsandbytes stand for: in FP4, and then in NF4.
Tensor four_bit_values(int64_t type) {
  if (type != 0 && type != 1) fail("quant_type must be 0 or 1, not {}", type);
  const Tensor sizes = tensor_of(DType::Float32, {8}, {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0}) / 12;
  if (type == 0) return ops::concatenate({sizes, -sizes}, 0);
  return tensor_of(
      DType::Float32, {16},
      {-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
       -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
       0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0});
}

/// The weights, [N, K], are cut into blocks as one long row, and the first code of a byte is its upper half.
Tensor matmul_of_table_codes(Use& n) {
  n.has_no_effect("training_mode");
  n.only("transB", 1);
  const Shape shape = {n.get<int64_t>("N"), n.get<int64_t>("K")};
  ops::require_sizes(shape);
  const int64_t block = block_size(n);
  if (n[1].dtype() != DType::UInt8) fail("the codes must be uint8, not {}", n[1].dtype());
  ops::require_type({n[0], n[2]}, ops::floats);
  const Tensor bytes = ops::reshape(n[1], {ceil_div(product(shape), 2)});
  const Tensor scales = ops::widened(ops::reshape(n[2], {ceil_div(product(shape), block)}));
  const Tensor values = four_bit_values(n.get<int64_t>("quant_type"));
  const auto weight = [&](const Index& i) {
    const Expr place = flatten_index(i, shape);
    const Expr code = (bytes(place / 2) >> cast(DType::UInt8, 4 - place % 2 * 4)) & 15;
    return cast(n[0].dtype(), values(clamp_index(cast(DType::Int64, code), 16)) * scales(place / block));
  };
  const Tensor weights = compute(shape, weight, "weights");
  return ops::matmul(n[0], ops::transpose(weights));
}

/// Pack and Unpack spell one code of `bits`, or a group of codes.
std::pair<int64_t, int64_t> radix_and_group(Use& n) {
  if (n.has("bits") == (n.has("radix") || n.has("group_size"))) fail("it needs either bits, or radix and group_size");
  if (!n.has("bits")) return {n.get<int64_t>("radix"), n.get<int64_t>("group_size")};
  const int64_t bits = n.get<int64_t>("bits");
  if (bits < 1 || bits > 8) fail("bits must be from 1 to 8, not {}", bits);
  return {int64_t{1} << bits, 1};
}

Tensor pack(Use& n) {
  const auto [radix, group] = radix_and_group(n);
  return ops::pack_codes(n[0], radix, group, n.integer("axis", -1), n.type("output_type", DType::UInt8));
}

Tensor unpack(Use& n) {
  const auto [radix, group] = radix_and_group(n);
  return ops::unpack_codes(n[0], n.size(1), radix, group, n.integer("axis", -1));
}

}  // namespace

Conversions quantization_conversions() {
  return {
      {"DequantizeLinear", 10, dequantize},
      {"DynamicQuantizeLinear", 11, dynamic_quantize},
      {"Pack", 29, pack},
      {"QuantizeLinear", 10, quantize},
      {"Unpack", 29, unpack},
      {"com.microsoft::MatMulBnb4", 0, matmul_of_table_codes},
      {"com.microsoft::MatMulNBits", 0, matmul_of_codes},
  };
}

}  // namespace tenfold::onnx
