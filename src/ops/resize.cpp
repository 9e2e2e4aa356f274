#include "ops/resize.h"

#include <cmath>

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// Places are exact fractions, so that ties are ties, and a whole scale leaves plain index arithmetic.
struct Fraction {
  Expr numerator, denominator;
};

/// The first convergent of `scale` that is the same float32: the float nearest to 0.7 means 7/10.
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

/// The weights of the taps around a place that is `t` past an element.
Exprs tap_weights(const Expr& t, const std::string& mode, double a) {
  if (mode == "linear") return {1 - t, t};
  const auto near = [&](const Expr& s) { return ((a + 2) * s - (a + 3)) * s * s + 1; };
  const auto far = [&](const Expr& s) { return ((a * s - 5 * a) * s + 8 * a) * s - 4 * a; };
  return {far(1 + t), near(t), near(1 - t), far(2 - t)};
}

Tensor interpolate_axis(const Tensor& x, int axis, const Sampling& sampling, const std::string& mode, double cubic_a,
                        bool exclude_outside) {
  const int taps = mode == "linear" ? 2 : 4;
  const auto source = [&](const Expr& i, int tap) {
    return rounded(sampling.place(i), "floor") + (tap + 1 - taps / 2);
  };
  const auto weight_of = [&](const Index& i) {
    const auto [n, d] = sampling.place(i[1]);
    Exprs weights = tap_weights(cast(x.dtype(), n % d) / cast(x.dtype(), d), mode, cubic_a);
    if (!exclude_outside) return choose(i[0], weights);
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

Tensor resample(const Tensor& x, const Shape& shape, const std::string& mode, const std::string& coordinates,
                const std::vector<double>& scales, const std::string& rounding, double cubic_a, bool exclude_outside) {
  require_option(mode, {"nearest", "linear", "cubic"}, "mode");
  require_option(coordinates,
                 {"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "tf_half_pixel_for_nn", "asymmetric",
                  "align_corners"},
                 "coordinate transformation");
  require_option(rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}, "rounding");
  require_type({x}, mode == "nearest" ? anything : floats);
  require_length(shape.size(), x.rank(), "the shape");
  if (!scales.empty()) require_length(scales.size(), x.rank(), "scales");
  require_sizes(shape);

  std::vector<Sampling> samplings;
  for (int d = 0; d < x.rank(); ++d) {
    if (shape[d] != x.dim(d)) require((x.dim(d) > 0) | eq(shape[d], 0), "cannot resize axis {}, which is empty", {d});
    samplings.push_back(
        {x.dim(d), shape[d], scales.empty() ? ratio(shape[d], x.dim(d)) : simplest_fraction(scales[d]), coordinates});
  }

  if (mode == "nearest") {
    const auto element = [&](Index i) {
      for (int d = 0; d < x.rank(); ++d) {
        if (!samplings[d].is_identity()) i[d] = samplings[d].clamp(rounded(samplings[d].place(i[d]), rounding));
      }
      return x(i);
    };
    return compute(shape, element, "resize");
  }
  Tensor result = widened(x);
  for (int d = x.rank() - 1; d >= 0; --d) {
    if (!samplings[d].is_identity()) result = interpolate_axis(result, d, samplings[d], mode, cubic_a, exclude_outside);
  }
  return astype(result, x.dtype());
}

}  // namespace

const Builtin resize_op("resize", {"shape", "mode", "coordinates", "scales", "rounding", "cubic_a", "exclude_outside"},
                        resample);
Tensor resize(const Tensor& x, const Shape& shape, const std::string& mode, const std::string& coordinates,
              const std::vector<double>& scales, const std::string& rounding, double cubic_a, bool exclude_outside) {
  return resize_op(x, shape, mode, coordinates, scales, rounding, cubic_a, exclude_outside);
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
