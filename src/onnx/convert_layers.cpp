// Matrix products, and the operators that slide over or resample spatial axes.
#include "onnx/converters.h"
#include "ops/checks.h"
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

Shape filter_size(Use& n) {
  const Shape size = ops::spatial_shape(n[1]);
  if (n.has("kernel_shape")) {
    ops::require_shape(n[1], ops::spliced(n[1].shape(), 2, size.size(), as_exprs(n.list("kernel_shape"))),
                       "the weight");
  }
  return size;
}

Tensor conv(Use& n) {
  const ops::Window w = window(n, filter_size(n));
  return ops::conv(n[0], n[1], n.optional(2), w.strides, w.pads, w.dilations, n.integer("group", 1));
}

Tensor conv_transpose(Use& n) {
  ops::Window w = stated_window(n, filter_size(n));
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

Tensor max_pool(Use& n) {
  n.has_no_effect("storage_order");  // It applies to the second output alone, which is refused.
  return pool(n, ops::max_pool, n[0]);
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

/// Upsample, and Resize before opset 11. Its nearest element lies below when an axis grows, and above when it shrinks.
Tensor upsample(Use& n, const std::vector<double>& scales) {
  const std::string mode = n.text("mode", "nearest");
  ops::require_option(mode, {"nearest", "linear"}, "mode");
  const auto by = [&](const Tensor& x, const std::vector<double>& factors, const char* rounding) {
    const Shape shape = ops::scaled_shape(x.shape(), factors);
    return std::ranges::count(factors, 1.0) == x.rank() ? x
                                                        : ops::resize(x, shape, mode, "asymmetric", factors, rounding);
  };
  const Tensor shrunk = by(n[0], mapped(scales, [](double s) { return std::min(s, 1.0); }), "ceil");
  return by(shrunk, mapped(scales, [](double s) { return std::max(s, 1.0); }), "floor");
}

/// `list` with the entries at `axes` replaced by `values`.
template <class T>
std::vector<T> on_axes(std::vector<T> list, const Ints& axes, const std::vector<T>& values, Text what) {
  ops::require_length(values.size(), axes.size(), what);
  for (size_t a = 0; a < axes.size(); ++a) list[axes[a]] = values[a];
  return list;
}

Tensor resize(Use& n) {
  n.only("antialias", 0);
  ops::require_option(n.text("keep_aspect_ratio_policy", "stretch"), {"stretch"}, "keep_aspect_ratio_policy");
  // These two apply to tf_crop_and_resize alone, which is refused.
  n.optional(1);
  n.has_no_effect("extrapolation_value");

  const Tensor& x = n[0];
  const auto given = [&](size_t position) { return n.has_input(position) && !n[position].size().is(0); };
  if (given(2) == given(3)) fail("it needs either scales or sizes");
  const Ints axes = n.has("axes") ? ops::normalize_axes(n.list("axes"), x.rank()) : ops::axis_range(0, x.rank());
  const auto scales =
      given(2) ? on_axes(std::vector(x.rank(), 1.0), axes, n.reals(2), "scales") : std::vector<double>();
  const Shape shape = given(2) ? ops::scaled_shape(x.shape(), scales) : on_axes(x.shape(), axes, n.sizes(3), "sizes");
  const std::string mode = n.text("mode", "nearest");
  if (mode != "nearest" && !is_float(x.dtype()))
    fail<Unsupported>("mode '{}' is not supported for {}", mode, x.dtype());
  return ops::resize(x, shape, mode, n.text("coordinate_transformation_mode", "half_pixel"), scales,
                     n.text("nearest_mode", "round_prefer_floor"), n.real("cubic_coeff_a", -0.75),
                     n.flag("exclude_outside"));
}

}  // namespace

Conversions layer_conversions() {
  return {
      {"AveragePool", 7, [](Use& n) { return pool(n, ops::average_pool, n[0], n.flag("count_include_pad")); }},
      {"Conv", 7, conv},
      {"ConvTranspose", 7, conv_transpose},
      {"Einsum", 12, [](Use& n) { return ops::einsum(n.get<std::string>("equation"), n.all()); }},
      {"Gemm", 7, gemm},
      {"GlobalLpPool", 7, global_lp_pool},
      {"LpPool", 7, lp_pool},
      {"MatMul", 7, [](Use& n) { return ops::matmul(n[0], n[1]); }},
      {"MaxPool", 7, max_pool},
      {"Resize", 10, [](Use& n) { return upsample(n, n.reals(1)); }},
      {"Resize", 11, resize},
      {"Upsample", 7, [](Use& n) { return upsample(n, n.get<std::vector<double>>("scales")); }},
      {"Upsample", 9, [](Use& n) { return upsample(n, n.reals(1)); }},
  };
}

}  // namespace tenfold::onnx
