// The general forms of resize, for front ends.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// Scales and places are exact fractions, so that ties are ties, and a whole scale leaves plain index arithmetic.
struct Fraction {
  Expr numerator, denominator;
};

/// The first convergent of `scale` that is the same float32: the float nearest to 0.7 means 7/10.
Fraction simplest_fraction(double scale);

/// See `resize`. With `antialias`, the filter of an axis that shrinks grows as wide as the new elements are apart.
struct Resampling {
  std::string mode, coordinates, rounding;
  double cubic_a = -0.75;
  bool exclude_outside = false, antialias = false;
};

/// `scales` has one for each axis, or is empty for the ratios of the sizes.
Tensor resample(const Tensor& x, const Shape& shape, const std::vector<Fraction>& scales, const Resampling& how);
/// The part of `x` within `region`, [(start, end), axes], resampled so that the corners align. Along `axes`, the first
/// element of x lies at 0 and the last at 1; beyond them is `fill`.
Tensor resample_region(const Tensor& x, const Tensor& region, const Ints& axes, const Shape& shape,
                       const Resampling& how, double fill);

}  // namespace tenfold::ops
