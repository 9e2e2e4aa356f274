#include "ops/interpolation.h"

#include "expr/index.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// The slope that PyTorch and OpenCV use.
constexpr double usual_cubic_a = -0.75;

Expr blend_from(const Tensor& x, const Index& index, const Expr& inside, std::span<const Taps> taps, Op combine) {
  if (taps.empty()) return select(inside, x(index), constant(x.dtype(), 0));
  const Expr& size = x.dim(std::ssize(index));
  Expr result;
  for (const auto& [place, weight] : taps.front()) {
    const Expr term = weight * blend_from(x, joined(index, {clamp_index(place, size)}),
                                          inside & in_bounds({place}, {size}), taps.subspan(1), combine);
    result = result.defined() ? make(combine, {result, term}) : term;
  }
  return result;
}

}  // namespace

Expr cubic_near(const Expr& distance, double a) { return ((a + 2) * distance - (a + 3)) * distance * distance + 1; }
Expr cubic_far(const Expr& distance, double a) {
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

Exprs tap_weights(const Expr& t, const std::string& mode, double cubic_a) {
  if (mode == "linear") return {1 - t, t};
  return {cubic_far(1 + t, cubic_a), cubic_near(t, cubic_a), cubic_near(1 - t, cubic_a), cubic_far(2 - t, cubic_a)};
}

Taps taps_around(const Expr& place, const std::string& mode) {
  // By way of int32, which saturates far from where adding to it would wrap.
  const auto whole = [](const Expr& x) { return cast(DType::Int64, cast(DType::Int32, x)); };
  if (mode == "nearest") return {{whole(round(place)), constant(place.dtype(), 1)}};
  const Exprs weights = tap_weights(place - floor(place), mode, usual_cubic_a);
  Taps taps;
  for (const Expr& weight : weights) {
    taps.push_back({whole(floor(place)) + (std::ssize(taps) + 1 - std::ssize(weights) / 2), weight});
  }
  return taps;
}

Expr blend(const Tensor& x, const Index& leading, const std::vector<Taps>& taps, Op combine) {
  return blend_from(x, leading, boolean(true), taps, combine);
}

}  // namespace tenfold::ops
