// The quick forms multiply the bytes as they are stored, and start each sum from what the zero points add to it:
// sum((a - p)(b - q)) = sum(ab) - q sum(a) - p sum(b - q). With constant weights, the last sum is a constant too.
#include "ops/integer_products.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/constants.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "ops/window.h"
#include "target/dot_product.h"

namespace tenfold::ops {
namespace {

Tensor wide(const Tensor& x) { return astype(x, DType::Int32); }

/// Bytes and their zero point.
struct Operand {
  Operand(const Tensor& given, const Tensor& zero_point)
      : bytes(given), zero(zero_point.defined() ? zero_point : asarray(0, given.dtype())) {
    require_type({bytes, zero}, integers);
    if (size_of(bytes.dtype()) != 1) fail("expected int8 or uint8, not {}", bytes.dtype());
  }

  /// The same numbers in `dtype`.
  Operand as(DType dtype) const { return {shifted_to(bytes, dtype), collapsed(shifted_to(zero, dtype))}; }
  /// With a length along `axis` that dot products fill, by repeating the last element.
  Operand repeating_last(int axis) const {
    const Expr& length = bytes.dim(axis);
    const auto element = [&](const Index& i) { return bytes(replaced(i, axis, minimum(i[axis], length - 1))); };
    return is_whole(axis) ? *this : Operand(compute(filled(axis), element, "whole_words"), zero);
  }
  /// The same, by adding numbers that are zero.
  Operand with_zeros(int axis) const {
    const Tensor zeros = broadcast_to(zero, replaced(bytes.shape(), axis, filled(axis)[axis] - bytes.dim(axis)));
    return is_whole(axis) ? *this : Operand(concatenate({bytes, zeros}, axis), zero);
  }

  bool has_zero_point() const { return uniform_value(zero) != 0.0; }
  bool zero_varies_along(int axis) const { return zero.rank() >= -axis && !zero.dim(axis).is(1); }
  Tensor centred() const {
    return has_zero_point() ? wide(bytes) - broadcast_to(wide(zero), bytes.shape()) : wide(bytes);
  }

  Tensor bytes, zero;

 private:
  Shape filled(int axis) const { return replaced(bytes.shape(), axis, round_up(bytes.dim(axis), dot_length)); }
  bool is_whole(int axis) const { return (bytes.dim(axis) % dot_length).is(0); }
};

/// `start`, which may be undefined, less `term`.
Tensor minus(const Tensor& start, const Tensor& term) { return start.defined() ? start - term : -term; }

Tensor centred_matmul(const Tensor& a, const Tensor& b, const OptionalTensor& a_zero, const OptionalTensor& b_zero,
                      const OptionalTensor& bias) {
  return matmul(Operand(a, a_zero).centred(), Operand(b, b_zero).centred(), bias);
}

Tensor matmul_of_bytes(const Target& target, const Tensor& a, const Tensor& b, const OptionalTensor& a_zero,
                       const OptionalTensor& b_zero, const OptionalTensor& bias) {
  Operand left(a, a_zero), right(b, b_zero);
  if (a.rank() < 2 || b.rank() < 2 || left.zero_varies_along(-1) || right.zero_varies_along(-2)) return {};
  left = left.as(partner_of_int8(target)).repeating_last(a.rank() - 1);
  right = right.as(DType::Int8).with_zeros(b.rank() - 2);
  Tensor start = bias;
  if (left.has_zero_point()) start = minus(start, wide(left.zero) * sum(right.centred(), -2, true));
  if (right.has_zero_point()) start = minus(start, wide(right.zero) * sum(wide(left.bytes), -1, true));
  return matmul(wide(left.bytes), wide(right.bytes), start);
}

Tensor centred_conv(const Tensor& x, const Tensor& weight, const OptionalTensor& x_zero,
                    const OptionalTensor& weight_zero, const OptionalTensor& bias, const Ints& strides,
                    const Exprs& pads, const Ints& dilations, int64_t groups) {
  return conv(Operand(x, x_zero).centred(), Operand(weight, weight_zero).centred(), bias, strides, pads, dilations,
              groups);
}

Tensor conv_of_bytes(const Target& target, const Tensor& x, const Tensor& weight, const OptionalTensor& x_zero,
                     const OptionalTensor& weight_zero, const OptionalTensor& bias, const Ints& strides,
                     const Exprs& pads, const Ints& dilations, int64_t groups) {
  Operand image(x, x_zero), filter(weight, weight_zero);
  const Ints taps = axis_range(1 - weight.rank(), 0);
  if (!image.zero.size().is(1) || std::ranges::any_of(taps, [&](int axis) { return filter.zero_varies_along(axis); }))
    return {};
  image = image.as(partner_of_int8(target));
  filter = filter.as(DType::Int8);
  if (groups == 1) std::tie(image, filter) = std::pair(image.repeating_last(1), filter.with_zeros(1));

  const Window window(spatial_shape(weight), strides, pads, dilations);
  const Tensor fill = image.zero.rank() == 0 ? image.zero : reshape(image.zero, {});
  const Tensor padded = pad(image.bytes, joined({0, 0}, part(window.pads, 0, window.rank())),
                            joined({0, 0}, tail(window.pads, window.rank())), "constant", fill);
  const Tensor start = image.has_zero_point() ? minus(bias, wide(fill) * sum(filter.centred(), taps)) : Tensor(bias);
  Tensor sums = conv(wide(padded), wide(filter.bytes), start, strides, {}, dilations, groups);
  if (!filter.has_zero_point()) return sums;

  // The pixels of a group are added up once for all its filters.
  const Shape by_group = spliced(padded.shape(), 1, 1, {groups, filter.bytes.dim(1)});
  const Tensor pixels = sum_pool(sum(wide(reshape(padded, by_group)), 2), window.size, strides, {}, dilations);
  const Shape by_filter = replaced(Shape(window.rank() + 1, 1), 0, filter.zero.size());
  return sums - reshape(wide(filter.zero), by_filter) * repeat(pixels, weight.dim(0) / groups, 1);
}

}  // namespace

const Builtin integer_matmul_op("integer_matmul", {}, centred_matmul, "centred",
                                {{"bytes", "cpu", 1, matmul_of_bytes}});
Tensor integer_matmul(const Tensor& a, const Tensor& b, const Tensor& a_zero, const Tensor& b_zero,
                      const Tensor& bias) {
  return integer_matmul_op(a, b, a_zero, b_zero, bias);
}

const Builtin integer_conv_op("integer_conv", {"strides", "pads", "dilations", "groups"}, centred_conv, "centred",
                              {{"bytes", "cpu", 1, conv_of_bytes}});
Tensor integer_conv(const Tensor& x, const Tensor& weight, const Tensor& x_zero, const Tensor& weight_zero,
                    const Tensor& bias, const Ints& strides, const Exprs& pads, const Ints& dilations, int64_t groups) {
  return integer_conv_op(x, weight, x_zero, weight_zero, bias, strides, pads, dilations, groups);
}

Tensor shifted_to(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return view(bitwise_xor(x, tensor_of(x.dtype(), {}, {128})), dtype);
}

}  // namespace tenfold::ops
