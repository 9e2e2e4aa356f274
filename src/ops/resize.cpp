#include "ops/resize.h"

#include <cmath>

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/interpolation.h"
#include "ops/positions.h"
#include "ops/reduction.h"
#include "ops/resampling.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// How one axis is resampled.
struct Sampling {
  Expr from, to;
  Fraction scale;
  std::string coordinates;

  bool is_identity() const {
    return from == to && scale.numerator == scale.denominator && coordinates != "tf_half_pixel_for_nn";
  }

  /// Where element `i` lies on the old axis.
  Fraction place(const Expr& i) const {
    const auto& [p, q] = scale;
    if (coordinates == "asymmetric") return {i * q, p};
    if (coordinates == "align_corners") return {i * (from - 1), maximum(to - 1, 1)};
    if (coordinates == "tf_half_pixel_for_nn") return {(2 * i + 1) * q, 2 * p};
    const Expr half_pixel = (2 * i + 1) * q - p;
    if (coordinates == "half_pixel_symmetric") return {half_pixel + from * p - to * q, 2 * p};
    if (coordinates == "pytorch_half_pixel") return {half_pixel * cast(DType::Int64, ne(to, 1)), 2 * p};
    return {half_pixel, 2 * p};
  }

  Expr clamp(const Expr& index) const { return minimum(maximum(index, 0), from - 1); }
};

/// The ratio of two sizes, which is a constant where one is a multiple of the other.
Fraction ratio(const Expr& to, const Expr& from) {
  const Expr multiple = estimate(to) / std::max<int64_t>(estimate(from), 1);
  return to == multiple * from ? Fraction{multiple, 1} : Fraction{to, from};
}

Expr rounded(const Fraction& place, const std::string& rounding) {
  const auto& [n, d] = place;
  if (rounding == "floor") return n / d;
  if (rounding == "ceil") return ceil_div(n, d);
  return rounding == "round_prefer_ceil" ? (2 * n + d) / (2 * d) : ceil_div(2 * n - d, 2 * d);
}

Tensor interpolate_axis(const Tensor& x, int axis, const Sampling& sampling, const Resampling& how) {
  const int taps = how.mode == "linear" ? 2 : 4;
  const auto source = [&](const Expr& i, int tap) {
    return rounded(sampling.place(i), "floor") + (tap + 1 - taps / 2);
  };
  const auto weight_of = [&](const Index& i) {
    const auto [n, d] = sampling.place(i[1]);
    Exprs weights = tap_weights(cast(x.dtype(), n % d) / cast(x.dtype(), d), how.mode, how.cubic_a);
    if (!how.exclude_outside) return choose(i[0], weights);
    Expr total = constant(x.dtype(), 0);
    for (int tap = 0; tap < taps; ++tap) {
      weights[tap] = select(in_bounds({source(i[1], tap)}, {sampling.from}), weights[tap], 0);
      total = total + weights[tap];
    }
    return choose(i[0], weights) / total;
  };
  const Tensor weight = compute({taps, sampling.to}, weight_of, "resize_weights");

  const auto element = [&](const Index& i) {
    const auto value = [&](int tap) { return x(replaced(i, axis, sampling.clamp(source(i[axis], tap)))); };
    Expr total = value(0) * weight(0, i[axis]);
    for (int tap = 1; tap < taps; ++tap) total = fma(value(tap), weight(tap, i[axis]), total);
    return total;
  };
  return compute(replaced(x.shape(), axis, sampling.to), element, "resize");
}

/// Like interpolate_axis, for float64 `places` and a filter that is widened by the inverse of `scale` to antialias.
Tensor filter_axis(const Tensor& x, int axis, const Tensor& places, const Fraction& scale, const Resampling& how) {
  const int support = how.mode == "linear" ? 1 : 2;
  const Expr &from = x.dim(axis), &to = places.dim(0);
  const Expr reach = how.antialias ? maximum(ceil_div(support * scale.denominator, scale.numerator), support) : support;
  const Expr narrowing = cast(DType::Float64, scale.numerator) / cast(DType::Float64, scale.denominator);
  const auto source = [&](const Expr& tap, const Expr& i) {
    return cast(DType::Int64, floor(places(i))) + (tap + 1 - reach);
  };
  const auto filter = [&](const Index& i) {
    const Expr j = source(i[0], i[1]);
    const Expr d = abs(cast(DType::Float64, j) - places(i[1])) * (how.antialias ? minimum(narrowing, 1) : 1);
    const Expr weight = support == 1 ? 1 - d : select(d <= 1, cubic_near(d, how.cubic_a), cubic_far(d, how.cubic_a));
    return select((d < support) & (how.exclude_outside ? in_bounds({j}, {from}) : boolean(true)), weight, 0);
  };
  const Tensor raw = compute({2 * reach, to}, filter, "resize_filter"), weight = astype(raw / sum(raw, 0), x.dtype());
  const Tensor sources = compute(raw.shape(), [&](const Index& i) { return source(i[0], i[1]); }, "resize_sources");
  const Expr k = reduce_axis(2 * reach);
  const auto element = [&](const Index& i) {
    return tenfold::sum(x(replaced(i, axis, clamp_index(sources(k, i[axis]), from))) * weight(k, i[axis]), {k});
  };
  return compute(replaced(x.shape(), axis, to), element, "resize");
}

void require_resampling(const Tensor& x, const Shape& shape, const Resampling& how) {
  require_option(how.mode, {"nearest", "linear", "cubic"}, "mode");
  require_option(how.rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}, "rounding");
  require_type({x}, how.mode == "nearest" ? anything : numbers);
  require_length(shape.size(), x.rank(), "the shape");
  require_sizes(shape);
  for (int d = 0; d < x.rank(); ++d) {
    if (shape[d] != x.dim(d)) require((x.dim(d) > 0) | eq(shape[d], 0), "cannot resize axis {}, which is empty", {d});
  }
}

/// `filter` applied to `x` as floats. Integers are rounded to the nearest.
Tensor as_floats(const Tensor& x, const std::function<Tensor(Tensor)>& filter) {
  if (is_float(x.dtype())) return astype(filter(widened(x)), x.dtype());
  return astype(round(filter(astype(x, size_of(x.dtype()) > 2 ? DType::Float64 : DType::Float32))), x.dtype());
}

Tensor on_new_grid(const Tensor& x, const Shape& shape, const Exprs& numerators, const Exprs& denominators,
                   const std::string& mode, const std::string& coordinates, const std::string& rounding, double cubic_a,
                   bool exclude_outside, bool antialias) {
  const Resampling how = {mode, coordinates, rounding, cubic_a, exclude_outside, antialias};
  require_resampling(x, shape, how);
  require_option(coordinates,
                 {"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "tf_half_pixel_for_nn", "asymmetric",
                  "align_corners"},
                 "coordinate transformation");
  require_length(denominators.size(), numerators.size(), "the denominators");
  if (!numerators.empty()) require_length(numerators.size(), x.rank(), "scales");
  const auto samplings = mapped(axis_range(0, x.rank()), [&](int64_t d) {
    const Fraction scale = numerators.empty() ? ratio(shape[d], x.dim(d)) : Fraction{numerators[d], denominators[d]};
    return Sampling{x.dim(d), shape[d], scale, coordinates};
  });

  if (mode == "nearest") {
    const auto element = [&](Index i) {
      for (int d = 0; d < x.rank(); ++d) {
        if (!samplings[d].is_identity()) i[d] = samplings[d].clamp(rounded(samplings[d].place(i[d]), rounding));
      }
      return x(i);
    };
    return compute(shape, element, "resize");
  }
  return as_floats(x, [&](Tensor result) {
    for (int d = x.rank() - 1; d >= 0; --d) {
      const Sampling& sampling = samplings[d];
      if (sampling.is_identity()) continue;
      const auto place = [&](const Index& i) {
        const auto [numerator, denominator] = sampling.place(i[0]);
        return cast(DType::Float64, numerator) / cast(DType::Float64, denominator);
      };
      const bool widens = antialias && !proven(sampling.scale.numerator >= sampling.scale.denominator);
      result = widens ? filter_axis(result, d, compute({shape[d]}, place, "resize_places"), sampling.scale, how)
                      : interpolate_axis(result, d, sampling, how);
    }
    return result;
  });
}

/// The int64 element that `rounding` picks for each of `places`, within an axis of `size`.
Tensor nearest_elements(const Tensor& places, const Expr& size, const std::string& rounding) {
  const Tensor whole = rounding == "floor"               ? floor(places)
                       : rounding == "ceil"              ? ceil(places)
                       : rounding == "round_prefer_ceil" ? floor(places + 0.5)
                                                         : ceil(places - 0.5);
  return clip(astype(whole, DType::Int64), asarray(0, DType::Int64), asarray(size - 1, DType::Int64));
}

}  // namespace

Fraction simplest_fraction(double scale) {
  if (!(scale >= 0x1p-20 && scale <= 0x1p20)) fail("cannot resize by a scale of {}", scale);
  double p = 1, q = 0, earlier_p = 0, earlier_q = 1;
  for (double rest = scale; static_cast<float>(p / q) != static_cast<float>(scale);
       rest = 1 / (rest - std::floor(rest))) {
    earlier_p = std::exchange(p, std::floor(rest) * p + earlier_p);
    earlier_q = std::exchange(q, std::floor(rest) * q + earlier_q);
  }
  return {static_cast<int64_t>(p), static_cast<int64_t>(q)};
}

const Builtin resample_op("resample",
                          {"shape", "numerators", "denominators", "mode", "coordinates", "rounding", "cubic_a",
                           "exclude_outside", "antialias"},
                          on_new_grid);
Tensor resample(const Tensor& x, const Shape& shape, const std::vector<Fraction>& scales, const Resampling& how) {
  return resample_op(x, shape, mapped(scales, std::mem_fn(&Fraction::numerator)),
                     mapped(scales, std::mem_fn(&Fraction::denominator)), how.mode, how.coordinates, how.rounding,
                     how.cubic_a, how.exclude_outside, how.antialias);
}

const auto resize_op =
    define("resize", {"shape", "mode", "coordinates", "scales", "rounding", "cubic_a", "exclude_outside"},
           [](const Tensor& x, const Shape& shape, const std::string& mode, const std::string& coordinates,
              const std::vector<double>& scales, const std::string& rounding, double cubic_a, bool exclude_outside) {
             return resample(x, shape, mapped(scales, simplest_fraction),
                             {mode, coordinates, rounding, cubic_a, exclude_outside});
           });
Tensor resize(const Tensor& x, const Shape& shape, const std::string& mode, const std::string& coordinates,
              const std::vector<double>& scales, const std::string& rounding, double cubic_a, bool exclude_outside) {
  return resize_op(x, shape, mode, coordinates, scales, rounding, cubic_a, exclude_outside);
}

Tensor resample_region(const Tensor& x, const Tensor& region, const Ints& axes, const Shape& shape,
                       const Resampling& how, double fill) {
  require_resampling(x, shape, how);
  const Tensor ends = astype(region, DType::Float64);
  const auto crop = [&](Tensor result) {
    Tensor outside = asarray(0, DType::Bool);
    for (int a = 0; const int64_t d : axes) {
      const Expr last = cast(DType::Float64, x.dim(d) - 1), start = ends(0, a), length = ends(1, a) - start;
      ++a;
      const auto place = [&](const Index& i) {
        const Expr along = cast(DType::Float64, i[0]) * length * last / cast(DType::Float64, shape[d] - 1);
        return start * last + select(eq(shape[d], 1), length * last / 2, along);
      };
      const Tensor places = compute({shape[d]}, place, "resize_places");
      const auto is_beyond = [&](const Index& i) { return (places(i[d]) < 0) | (places(i[d]) > last); };
      outside = bitwise_or(outside, compute(replaced(Shape(x.rank(), 1), d, shape[d]), is_beyond, "outside"));
      result = how.mode == "nearest" ? take(result, nearest_elements(places, x.dim(d), how.rounding), d)
                                     : filter_axis(result, static_cast<int>(d), places, {shape[d], x.dim(d)}, how);
    }
    return where(outside, asarray(fill, result.dtype()), result);
  };
  return how.mode == "nearest" ? crop(x) : as_floats(x, crop);
}

Shape scaled_shape(const Shape& shape, const std::vector<double>& scales) {
  require_length(scales.size(), shape.size(), "scales");
  Shape result;
  for (const double scale : scales) {
    const auto [p, q] = simplest_fraction(scale);
    result.push_back(shape[result.size()] * p / q);
  }
  return result;
}

}  // namespace tenfold::ops
