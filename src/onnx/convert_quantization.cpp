// Operators that turn floats into integers or narrow floats and back, and those that pack their bits.
#include <bit>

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
  ops::require_shape(parameter, ops::replaced(n[0].shape(), along, ceil_div(size, block)),
                     "each of scale and zero point");
  return ops::slice(ops::repeat(parameter, block, along), {0}, {size}, {along});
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

Tensor matmul_of_codes(Use& n) {
  const int64_t depth = n.get<int64_t>("K"), columns = n.get<int64_t>("N"), bits = n.integer("bits", 4),
                block = n.get<int64_t>("block_size"), level = n.integer("accuracy_level", 0);
  n.only("weight_prepacked", 0);
  if (bits != 2 && bits != 4 && bits != 8) fail<Unsupported>("bits must be 2, 4 or 8, not {}", bits);
  if (block < 16 || block > 1 << 20 || !std::has_single_bit<uint64_t>(block))
    fail("block_size must be a power of two from 16 to 2^20, not {}", block);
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
      {"com.microsoft::MatMulNBits", 0, matmul_of_codes},
  };
}

}  // namespace tenfold::onnx
