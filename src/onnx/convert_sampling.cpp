// Operators that resample images: on another grid, at given points or within regions.
#include "onnx/converters.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "ops/resampling.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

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

/// The one scale for all `axes` that makes `from` fit in `to`, or cover it.
ops::Fraction common_scale(const Shape& from, const Shape& to, const Ints& axes, bool cover) {
  ops::Fraction best = {to[axes.at(0)], from[axes[0]]};
  for (const int64_t d : axes) {
    const Expr ours = to[d] * best.denominator, theirs = best.numerator * from[d];
    const Expr wins = cover ? ours > theirs : ours < theirs;
    best = {select(wins, to[d], best.numerator), select(wins, from[d], best.denominator)};
  }
  return best;
}

Tensor resize(Use& n) {
  const Tensor& x = n[0];
  const auto given = [&](size_t position) { return n.has_input(position) && !n[position].size().is(0); };
  if (given(2) == given(3)) fail("it needs either scales or sizes");
  const Ints axes =
      n.list("axes").empty() ? ops::axis_range(0, x.rank()) : ops::normalize_axes(n.list("axes"), x.rank());
  const std::string policy = n.text("keep_aspect_ratio_policy", "stretch");
  ops::require_option(policy, {"stretch", "not_larger", "not_smaller"}, "keep_aspect_ratio_policy");

  Shape shape;
  std::vector<ops::Fraction> scales;
  if (given(2)) {
    const std::vector<double> factors = on_axes(std::vector(x.rank(), 1.0), axes, n.reals(2), "scales");
    shape = ops::scaled_shape(x.shape(), factors);
    scales = mapped(factors, ops::simplest_fraction);
  } else {
    shape = on_axes(x.shape(), axes, n.sizes(3), "sizes");
  }
  if (given(3) && policy != "stretch") {
    const auto [p, q] = common_scale(x.shape(), shape, axes, policy == "not_smaller");
    scales.assign(x.rank(), {1, 1});
    for (const int64_t d : axes) {
      scales[d] = {p, q};
      shape[d] = (2 * x.dim(d) * p + q) / (2 * q);
    }
  }

  const ops::Resampling how = {n.text("mode", "nearest"),
                               n.text("coordinate_transformation_mode", "half_pixel"),
                               n.text("nearest_mode", "round_prefer_floor"),
                               n.real("cubic_coeff_a", -0.75),
                               n.flag("exclude_outside"),
                               n.flag("antialias")};
  // These two apply to tf_crop_and_resize alone.
  const Tensor region = n.optional(1);
  const double fill = n.real("extrapolation_value", 0);
  if (how.coordinates != "tf_crop_and_resize") return ops::resample(x, shape, scales, how);
  return ops::resample_region(x, ops::reshape(n[1], {2, std::ssize(axes)}), axes, shape, how, fill);
}

/// Before opset 20, the modes are "bilinear" and "bicubic".
Tensor grid_sample(Use& n) {
  const std::string mode = n.text("mode", "linear");
  return ops::grid_sample(n[0], n[1], n.opset() < 20 && mode.starts_with("bi") ? mode.substr(2) : mode,
                          n.text("padding_mode", "zeros"), n.flag("align_corners"));
}

Tensor affine_grid(Use& n) {
  const Shape size = n.sizes(1);
  if (size.size() < 3) fail("the size must have batch, channels and spatial axes, not {} values", size.size());
  return ops::affine_grid(n[0], ops::tail(size, 2), n.flag("align_corners"));
}

Tensor roi_align(Use& n) {
  const std::string coordinates =
      n.text("coordinate_transformation_mode", n.opset() < 16 ? "output_half_pixel" : "half_pixel");
  ops::require_option(coordinates, {"half_pixel", "output_half_pixel"}, "coordinate_transformation_mode");
  return ops::roi_align(n[0], n[1], n[2], {n.integer("output_height", 1), n.integer("output_width", 1)},
                        n.real("spatial_scale", 1), n.integer("sampling_ratio", 0), n.text("mode", "avg"),
                        coordinates == "half_pixel");
}

Tensor max_roi_pool(Use& n) {
  const Tensors columns = ops::split(n[1], {1, 4}, 1);
  return ops::roi_max_pool(n[0], columns[1], ops::astype(ops::squeeze(columns[0], Ints{1}), DType::Int64),
                           as_exprs(n.get<Ints>("pooled_shape")), n.real("spatial_scale", 1));
}

Tensor center_crop_pad(Use& n) {
  const int rank = n[0].rank();
  const Ints axes = n.has("axes") ? ops::normalize_axes(n.list("axes"), rank) : ops::axis_range(0, rank);
  const Shape shape = on_axes(n[0].shape(), axes, n.sizes(1), "the shape");
  Exprs before, after;
  for (int d = 0; d < rank; ++d) {
    const Expr growth = shape[d] - n[0].dim(d);
    before.push_back(maximum(growth, 0) / 2 - maximum(-growth, 0) / 2);
    after.push_back(growth - before.back());
  }
  return ops::pad(n[0], before, after);
}

}  // namespace

Conversions sampling_conversions() {
  return {
      {"AffineGrid", 20, affine_grid},
      {"CenterCropPad", 18, center_crop_pad},
      {"GridSample", 16, grid_sample},
      {"MaxRoiPool", 7, max_roi_pool},
      {"Resize", 10, [](Use& n) { return upsample(n, n.reals(1)); }},
      {"Resize", 11, resize},
      {"RoiAlign", 10, roi_align},
      {"Upsample", 7, [](Use& n) { return upsample(n, n.get<std::vector<double>>("scales")); }},
      {"Upsample", 9, [](Use& n) { return upsample(n, n.reals(1)); }},
  };
}

}  // namespace tenfold::onnx
