// Matrix products, and the operators that slide a window over spatial axes.
#include "graph/formula.h"
#include "onnx/converters.h"
#include "ops/broadcast.h"
#include "ops/checks.h"
#include "ops/constants.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "ops/window.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

Tensor gemm(Use& n) {
  if (n.opset() < 29) ops::require_rank(n[0], 2, "A");
  ops::require_rank(n[1], 2, "B");
  const auto operand = [&](const Tensor& x, Text flag) {
    return n.integer(flag, 0) != 0 && x.rank() > 1 ? ops::swapaxes(x, -1, -2) : x;
  };
  const auto scaled = [](const Tensor& x, double factor) {
    if (is_integer(x.dtype()) && factor != static_cast<double>(static_cast<int64_t>(factor))) {
      fail<Unsupported>("cannot scale integers by {}", factor);
    }
    return factor == 1 ? x : x * factor;
  };
  const Tensor a = operand(n[0], "transA"), b = operand(n[1], "transB"), c = n.optional(2);
  const double alpha = n.real("alpha", 1), beta = n.real("beta", 1);
  const Tensor bias = c.defined() && beta != 0 ? scaled(c, beta) : Tensor();
  if (alpha == 1) return ops::matmul(a, b, bias);
  const Tensor product = scaled(ops::matmul(a, b), alpha);
  return bias.defined() ? product + ops::broadcast_to(bias, product.shape()) : product;
}

std::string auto_pad(Use& n) {
  const std::string mode = n.text("auto_pad", "NOTSET");
  ops::require_option(mode, {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}, "auto_pad");
  if (mode != "NOTSET" && std::ranges::any_of(n.list("pads"), [](int64_t pad) { return pad != 0; })) {
    fail("it cannot have both pads and auto_pad={}", mode);
  }
  return mode;
}

/// With the pads as they are written.
ops::Window stated_window(Use& n, const Shape& size) {
  return {size, n.list("strides"), as_exprs(n.list("pads")), n.list("dilations")};
}

ops::Window window(Use& n, const Shape& size) {
  ops::Window result = stated_window(n, size);
  const std::string mode = auto_pad(n);
  if (mode.starts_with("SAME")) result.pads = result.same_pads(ops::spatial_shape(n[0]), mode == "SAME_LOWER");
  return result;
}

Shape filter_size(Use& n, const Tensor& weight) {
  const Shape size = ops::spatial_shape(weight);
  if (n.has("kernel_shape")) {
    ops::require_shape(weight, ops::spliced(weight.shape(), 2, size.size(), as_exprs(n.list("kernel_shape"))),
                       "the weight");
  }
  return size;
}

Tensor conv(Use& n) {
  const ops::Window w = window(n, filter_size(n, n[1]));
  return ops::conv(n[0], n[1], n.optional(2), w.strides, w.pads, w.dilations, n.integer("group", 1));
}

Tensor conv_transpose(Use& n) {
  ops::Window w = stated_window(n, filter_size(n, n[1]));
  const std::string mode = auto_pad(n);
  const Shape input = ops::spatial_shape(n[0]);
  const Ints extra = n.has("output_padding") ? n.list("output_padding") : Ints(w.rank(), 0);
  ops::require_length(input.size(), w.rank(), "the spatial shape");
  ops::require_length(extra.size(), w.rank(), "output_padding");

  if (n.has("output_shape") || mode.starts_with("SAME")) {
    const Ints wanted = n.list("output_shape");
    if (n.has("output_shape")) ops::require_length(wanted.size(), w.rank(), "output_shape");
    Exprs totals;
    for (int d = 0; d < w.rank(); ++d) {
      const Expr size = wanted.empty() ? input[d] * w.strides[d] : wanted[d];
      totals.push_back((input[d] - 1) * w.strides[d] + extra[d] + w.span(d) - size);
    }
    // A result that is longer than the window reaches grows at its end.
    w.pads =
        ops::share_padding(mapped(totals, [](const Expr& total) { return maximum(total, 0); }), mode != "SAME_UPPER");
    for (int d = 0; d < w.rank(); ++d) w.pads[w.rank() + d] = totals[d] - w.before(d);
  }
  for (int d = 0; d < w.rank(); ++d) w.pads[w.rank() + d] = w.after(d) - extra[d];
  return ops::conv_transpose(n[0], n[1], n.optional(2), w.strides, w.pads, w.dilations, n.integer("group", 1));
}

/// `op` of `x` over the node's window. With auto_pad, both values of ceil_mode give one size.
template <class Pool, class... More>
Tensor pool(Use& n, Pool op, const Tensor& x, More... more) {
  const ops::Window w = window(n, as_exprs(n.get<Ints>("kernel_shape")));
  const bool ceil_mode = n.flag("ceil_mode") && auto_pad(n) == "NOTSET";
  return op(x, w.size, w.strides, w.pads, w.dilations, ceil_mode, more...);
}

/// The p-norm of the input, where `add_up` sums its powers.
Tensor lp_norm(Use& n, const std::function<Tensor(const Tensor&)>& add_up) {
  const Tensor x = ops::widened(n[0]);
  const double p = static_cast<double>(n.integer("p", 2));
  const Tensor total = add_up(ops::power(ops::abs(x), ops::asarray(p, x.dtype())));
  return ops::astype(p == 2 ? ops::sqrt(total) : ops::power(total, ops::asarray(1 / p, x.dtype())), n[0].dtype());
}

Tensor lp_pool(Use& n) {
  return lp_norm(n, [&](const Tensor& x) { return pool(n, ops::sum_pool, x); });
}

Tensor global_lp_pool(Use& n) {
  return lp_norm(n, [](const Tensor& x) { return ops::sum(x, ops::axis_range(2, x.rank()), true); });
}

/// The places that a max pool gives count through the whole input, and in `storage_order` 1 along the spatial axes
/// from the first on.
Tensors max_pool(Use& n) {
  const bool column_major = n.flag("storage_order");
  const Tensor peaks = pool(n, ops::max_pool, n[0]);
  if (n.output_count() == 1) return {peaks};
  const Tensor places = pool(n, ops::argmax_pool, n[0]);
  const Shape image = ops::spatial_shape(n[0]);
  const auto flat = [&](const Index& i) {
    const Index place = unflatten_index(clamp_index(places(i), product(image)), image);
    const Expr within =
        column_major ? flatten_index({place.rbegin(), place.rend()}, {image.rbegin(), image.rend()}) : places(i);
    return (i[0] * n[0].dim(1) + i[1]) * product(image) + within;
  };
  return {peaks, compute(places.shape(), flat, "flat_places")};
}

Tensor max_unpool(Use& n) {
  const ops::Window w = stated_window(n, as_exprs(n.get<Ints>("kernel_shape")));
  ops::require_rank(n[0], w.rank() + 2, "the input");
  ops::require_shape(n[1], n[0].shape(), "the indices");
  Shape shape = n[0].shape();
  for (int d = 0; d < w.rank(); ++d)
    shape[2 + d] = (shape[2 + d] - 1) * w.strides[d] + w.span(d) - w.before(d) - w.after(d);
  if (n.has_input(2)) shape = n.sizes(2);
  const auto flat = [](const Tensor& x) { return ops::reshape(x, {x.size()}); };
  return ops::reshape(ops::scatter_elements(flat(ops::full(shape, 0, n[0].dtype())), flat(n[1]), flat(n[0])), shape);
}

Tensor col2im(Use& n) {
  const ops::Window w = stated_window(n, n.sizes(2));
  return ops::fold_windows(n[0], n.sizes(1), w.size, w.strides, w.pads, w.dilations);
}

Tensor deform_conv(Use& n) {
  const ops::Window w = stated_window(n, filter_size(n, n[1]));
  return ops::deform_conv(n[0], n[1], n[2], n.optional(3), n.optional(4), w.strides, w.pads, w.dilations,
                          n.integer("group", 1), n.integer("offset_group", 1));
}

/// A scale or zero point that, if it is a vector, lies along the axis that has `later` axes after it.
Tensor lined_up(const Tensor& parameter, int later) {
  if (parameter.size().is(1)) return ops::reshape(parameter, {});
  return parameter.rank() == 1 ? ops::reshape(parameter, joined(parameter.shape(), Shape(later, 1))) : parameter;
}

/// The zero point at `position`, lined up, if there is one.
Tensor zero_point(Use& n, size_t position, int later) {
  return n.has_input(position) ? ops::collapsed(lined_up(n[position], later)) : Tensor();
}

/// The operands are at `a` and `b`, and their zero points two places on.
Tensor integer_matmul(Use& n, size_t a, size_t b) {
  const Tensor a_zero = zero_point(n, a + 2, 1), b_zero = zero_point(n, b + 2, 0);
  if (!is_storage(n[a].dtype()) && !is_storage(n[b].dtype())) return ops::integer_matmul(n[a], n[b], a_zero, b_zero);
  if (!a_zero.defined() || !b_zero.defined()) fail("8-bit floats need their zero points");
  const Tensor one = ops::asarray(1, DType::Float32);
  return ops::matmul(ops::dequantize(n[a], one, a_zero), ops::dequantize(n[b], one, b_zero));
}

Tensor integer_conv(Use& n, size_t weight, const Tensor& bias = {}) {
  const ops::Window w = window(n, filter_size(n, n[weight]));
  return ops::integer_conv(n[0], n[weight], zero_point(n, 2, 0), zero_point(n, weight + 2, n[weight].rank() - 1), bias,
                           w.strides, w.pads, w.dilations, n.integer("group", 1));
}

/// The QLinear operators have the scale and zero point of their result as inputs 6 and 7. Scales are multiplied in
/// float32, since the product of two usual ones is too small for float16.
Tensor requantized(Use& n, const Tensor& sums, const Tensor& a_scale, const Tensor& b_scale) {
  const Tensor gain = ops::widened(a_scale) * ops::widened(b_scale) / ops::widened(lined_up(n[6], 0));
  const Tensor zero = lined_up(n[7], 0);
  for (const Tensor& parameter : {gain, zero}) ops::require_broadcast(parameter.shape(), sums.shape());
  return ops::quantize(ops::astype(sums, DType::Float32) * gain, ops::asarray(1, DType::Float32), zero);
}

/// An operand that is a vector leaves the result without the axis of its rows or columns, and so the other's scale.
Tensor qlinear_matmul(Use& n) {
  const auto without = [](const Tensor& scale, const Tensor& other, int axis) {
    return other.rank() == 1 && scale.rank() > 1 ? ops::squeeze(scale, Ints{axis}) : scale;
  };
  return requantized(n, integer_matmul(n, 0, 3), without(lined_up(n[1], 1), n[3], -1),
                     without(lined_up(n[4], 0), n[0], -2));
}

Tensor qlinear_conv(Use& n) {
  const Tensor sums = integer_conv(n, 3, n.optional(8));
  return requantized(n, sums, ops::reshape(n[1], {}), lined_up(n[4], sums.rank() - 2));
}

}  // namespace

Conversions layer_conversions() {
  return {
      {"AveragePool", 7, [](Use& n) { return pool(n, ops::average_pool, n[0], n.flag("count_include_pad")); }},
      {"Col2Im", 18, col2im},
      {"Conv", 7, conv},
      {"ConvInteger", 10, [](Use& n) { return integer_conv(n, 1); }},
      {"ConvTranspose", 7, conv_transpose},
      {"DeformConv", 19, deform_conv},
      {"Det", 11, [](Use& n) { return ops::det(n[0]); }},
      {"Einsum", 12, [](Use& n) { return ops::einsum(n.get<std::string>("equation"), n.all()); }},
      {"Gemm", 7, gemm},
      {"GlobalLpPool", 7, global_lp_pool},
      {"LpPool", 7, lp_pool},
      {"MatMul", 7, [](Use& n) { return ops::matmul(n[0], n[1]); }},
      {"MatMulInteger", 10, [](Use& n) { return integer_matmul(n, 0, 1); }},
      {"MaxPool", 7, max_pool},
      {"MaxUnpool", 9, max_unpool},
      {"QLinearConv", 10, qlinear_conv},
      {"QLinearMatMul", 10, qlinear_matmul},
  };
}

}  // namespace tenfold::onnx
