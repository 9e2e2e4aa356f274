// Operators that work on each element: arithmetic, logic, activations and conversions.
#include <algorithm>
#include <limits>

#include "onnx/converters.h"
#include "onnx/narrow_sizes.h"
#include "ops/checks.h"
#include "ops/data_indices.h"
#include "ops/ops.h"

namespace tenfold::onnx {
namespace {

using Binary = Tensor (*)(const Tensor&, const Tensor&);

Converter unary(Tensor (*op)(const Tensor&)) {
  return [op](Use& n) { return op(n[0]); };
}

Converter binary(Binary op) {
  return [op](Use& n) { return op(n[0], n[1]); };
}

Converter with_alpha(Tensor (*op)(const Tensor&, double), double alpha) {
  return [=](Use& n) { return op(n[0], n.real("alpha", alpha)); };
}

Tensor combine_all(Use& n, Binary op) {
  const Tensors operands = n.all();
  Tensor result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = op(result, operands[i]);
  return result;
}

/// The exponent may have another type than the base, whose type the result has.
Tensor power(Use& n) {
  const DType base = n[0].dtype(), exponent = n[1].dtype();
  const DType common = base == exponent || is_float(base) ? base : is_float(exponent) ? DType::Float64 : DType::Int64;
  return ops::astype(ops::power(ops::astype(n[0], common), ops::astype(n[1], common)), base);
}

/// The second input. An integer zero in it fails the call, as in ONNX Runtime.
Tensor divisor(Use& n) {
  if (!is_integer(n[1].dtype())) return n[1];
  const std::optional<Exprs> values = n.known_values(1);
  if (!values || std::ranges::any_of(*values, [](const Expr& e) { return e.is(0); })) return ops::checked_divisor(n[1]);
  // Sizes are checked by a requirement, so that their quotient is still a size.
  for (const Expr& value : *values) require(ne(as_size(value), 0), "integer division by zero");
  return n[1];
}

Tensor mod(Use& n) { return n.flag("fmod") ? ops::fmod(n[0], divisor(n)) : ops::remainder(n[0], divisor(n)); }

double largest_finite(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? 0x1.ffcp15 : 0x1.fep127;
  return dtype == DType::Float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

Tensor clip_by_attributes(Use& n) {
  const double limit = largest_finite(DType::Float32);
  const auto bound = [&](Text name, double fallback) {
    return n.has(name) || is_float(n[0].dtype()) ? ops::asarray(n.real(name, fallback), n[0].dtype()) : Tensor();
  };
  return ops::clip(n[0], bound("min", -limit), bound("max", limit));
}

Tensor clip_by_inputs(Use& n) {
  const DType dtype = n[0].dtype();
  const auto bound = [&](size_t position, double sign) {
    if (n.has_input(position) || !is_float(dtype)) return n.optional(position);
    return ops::asarray(sign * largest_finite(dtype), dtype);
  };
  return ops::clip(n[0], bound(1, -1), bound(2, 1));
}

Tensor is_inf(Use& n) {
  const bool negative = n.flag("detect_negative", true), positive = n.flag("detect_positive", true);
  const Tensor x = ops::widened(n[0]);
  const DType dtype = x.dtype();
  if (negative != positive) return ops::equal(x, ops::asarray(positive ? highest(dtype) : lowest(dtype), dtype));
  return positive ? ops::isinf(x) : ops::full(x.shape(), 0, DType::Bool);
}

Tensor bit_shift(Use& n) {
  const std::string& direction = n.get<std::string>("direction");
  ops::require_option(direction, {"LEFT", "RIGHT"}, "direction");
  return direction == "LEFT" ? ops::left_shift(n[0], n[1]) : ops::right_shift(n[0], n[1]);
}

Tensor convert_type(Use& n, DType dtype) {
  const bool saturate = n.flag("saturate", true);
  const std::string rounding = n.text("round_mode", "up");
  return is_storage(dtype) && dtype != n[0].dtype() ? ops::narrow(n[0], dtype, saturate, rounding)
                                                    : ops::astype(n[0], dtype);
}

Tensor shrink(Use& n) {
  const Tensor x = is_float(n[0].dtype()) ? n[0] : ops::astype(n[0], DType::Float64);
  return ops::astype(ops::shrink(x, n.real("lambd", 0.5), n.real("bias", 0)), n[0].dtype());
}

Tensor gated(Use& n, const Tensor& gate) {
  ops::require_shape(n[1], n[0].shape(), "B");
  return ops::astype(gate * ops::widened(n[1]), n[0].dtype());
}

Tensors dropout(Use& n) {
  // The ratio and the seed apply to training alone.
  n.has_no_effect(n.opset() < 12 ? "ratio" : "seed");
  n.optional(1);
  if (n.has_input(2) && !n.value(2).is(0) && (!n.has_input(1) || n.reals(1) != std::vector{0.0})) {
    fail<Unsupported>("training_mode is not supported");
  }
  return {n[0], ops::full(n[0].shape(), 1, n.opset() < 10 ? n[0].dtype() : DType::Bool)};
}

}  // namespace

Conversions elementwise_conversions() {
  return {
      {"Abs", 7, unary(ops::abs)},
      {"Acos", 7, unary(ops::arccos)},
      {"Acosh", 9, unary(ops::arccosh)},
      {"Add", 7, binary(ops::add)},
      {"And", 7, binary(ops::bitwise_and)},
      {"Asin", 7, unary(ops::arcsin)},
      {"Asinh", 9, unary(ops::arcsinh)},
      {"Atan", 7, unary(ops::arctan)},
      {"Atanh", 9, unary(ops::arctanh)},
      {"BitCast", 26, [](Use& n) { return ops::view(n[0], element_type(n.get<int64_t>("to"))); }},
      {"BitShift", 11, bit_shift},
      {"BitwiseAnd", 18, binary(ops::bitwise_and)},
      {"BitwiseNot", 18, unary(ops::bitwise_not)},
      {"BitwiseOr", 18, binary(ops::bitwise_or)},
      {"BitwiseXor", 18, binary(ops::bitwise_xor)},
      {"Cast", 7, [](Use& n) { return convert_type(n, element_type(n.get<int64_t>("to"))); }},
      {"CastLike", 15, [](Use& n) { return convert_type(n, n[1].dtype()); }},
      {"Ceil", 7, unary(ops::ceil)},
      {"Celu", 12, with_alpha(ops::celu, 1)},
      {"Clip", 7, clip_by_attributes},
      {"Clip", 11, clip_by_inputs},
      {"Cos", 7, unary(ops::cos)},
      {"Cosh", 9, unary(ops::cosh)},
      {"Div", 7, [](Use& n) { return n[0] / divisor(n); }},
      {"Dropout", 7, dropout},
      {"Elu", 7, with_alpha(ops::elu, 1)},
      {"Equal", 7, binary(ops::equal)},
      {"Erf", 9, unary(ops::erf)},
      {"Exp", 7, unary(ops::exp)},
      {"Expm1", 29, unary(ops::expm1)},
      {"Floor", 7, unary(ops::floor)},
      {"GeGLU", 29, [](Use& n) { return gated(n, ops::gelu(ops::widened(n[0]), n.text("approximate", "none"))); }},
      {"Gelu", 20, [](Use& n) { return ops::gelu(n[0], n.text("approximate", "none")); }},
      {"Greater", 7, binary(ops::greater)},
      {"GreaterOrEqual", 12, binary(ops::greater_equal)},
      {"HardSigmoid", 7, [](Use& n) { return ops::hard_sigmoid(n[0], n.real("alpha", 0.2F), n.real("beta", 0.5)); }},
      {"HardSwish", 14, unary(ops::hard_swish)},
      {"IsInf", 10, is_inf},
      {"IsNaN", 9, [](Use& n) { return ops::isnan(ops::widened(n[0])); }},
      {"LeakyRelu", 7, with_alpha(ops::leaky_relu, 0.01F)},
      {"Less", 7, binary(ops::less)},
      {"LessOrEqual", 12, binary(ops::less_equal)},
      {"Log", 7, unary(ops::log)},
      {"Log1p", 29, unary(ops::log1p)},
      {"Max", 7, [](Use& n) { return combine_all(n, ops::maximum); }},
      {"Mean", 7, [](Use& n) { return combine_all(n, ops::add) / std::ssize(n.all()); }},
      {"Min", 7, [](Use& n) { return combine_all(n, ops::minimum); }},
      {"Mish", 18, unary(ops::mish)},
      {"Mod", 10, mod},
      {"Mul", 7, binary(ops::multiply)},
      {"Neg", 7, unary(ops::negative)},
      {"Not", 7, unary(ops::bitwise_not)},
      {"Or", 7, binary(ops::bitwise_or)},
      {"PRelu", 7, binary(ops::prelu)},
      {"Pow", 7, power},
      {"Reciprocal", 7, unary(ops::reciprocal)},
      {"Relu", 7, unary(ops::relu)},
      {"Round", 11, unary(ops::round)},
      {"Selu", 7, [](Use& n) { return ops::selu(n[0], n.real("alpha", 1.6732632F), n.real("gamma", 1.050701F)); }},
      {"Shrink", 9, shrink},
      {"Sigmoid", 7, unary(ops::sigmoid)},
      {"Sign", 9, unary(ops::sign)},
      {"Sin", 7, unary(ops::sin)},
      {"Sinh", 9, unary(ops::sinh)},
      {"Softplus", 7, unary(ops::softplus)},
      {"Softsign", 7, unary(ops::softsign)},
      {"Sqrt", 7, unary(ops::sqrt)},
      {"Sub", 7, binary(ops::subtract)},
      {"Sum", 7, [](Use& n) { return combine_all(n, ops::add); }},
      {"SwiGLU", 28, [](Use& n) { return gated(n, ops::swish(ops::widened(n[0]), n.real("alpha", 1))); }},
      {"Swish", 24, with_alpha(ops::swish, 1)},
      {"Tan", 7, unary(ops::tan)},
      {"Tanh", 7, unary(ops::tanh)},
      {"ThresholdedRelu", 10, with_alpha(ops::thresholded_relu, 1)},
      {"Where", 9, [](Use& n) { return ops::where(n[0], n[1], n[2]); }},
      {"Xor", 7, binary(ops::bitwise_xor)},
  };
}

}  // namespace tenfold::onnx
