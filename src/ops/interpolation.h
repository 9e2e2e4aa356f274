// Reading a tensor between its elements.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The weight of an element at `distance`, which is at most 1 or between 1 and 2, in a cubic with the slope `a` at 1.
Expr cubic_near(const Expr& distance, double a);
Expr cubic_far(const Expr& distance, double a);
/// The weights of the two "linear" or four "cubic" taps around a place that is `t` past an element.
Exprs tap_weights(const Expr& t, const std::string& mode, double cubic_a);

/// One element along an axis, which counts as zero if `index`, an int64, is out of bounds.
struct Tap {
  Expr index, weight;
};
using Taps = std::vector<Tap>;

/// The taps of `mode`, "nearest", "linear" or "cubic", for the float `place`. Ties go to the even element.
Taps taps_around(const Expr& place, const std::string& mode);

/// A choice of one tap along each axis. The index is clamped, and so counts only if it was `inside`.
struct Corner {
  Index index;
  Expr inside, weight;
};
std::vector<Corner> corners(const std::vector<Taps>& taps, const Shape& shape);

/// The weighted corners in the last axes of `x`, joined by `combine`. `leading` indexes the other axes.
Expr blend(const Tensor& x, const Index& leading, const std::vector<Taps>& taps, Op combine = Op::Add);

}  // namespace tenfold::ops
