#include "ops/interpolation.h"

#include <utility>

#include "expr/index.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// The slope that PyTorch and OpenCV use.
constexpr double usual_cubic_a = -0.75;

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

std::vector<Corner> corners(const std::vector<Taps>& taps, const Shape& shape) {
  std::vector<Corner> all = {{{}, boolean(true), 1}};
  for (size_t d = 0; d < taps.size(); ++d) {
    for (const Corner& corner : std::exchange(all, {})) {
      for (const auto& [index, weight] : taps[d]) {
        all.push_back({joined(corner.index, {clamp_index(index, shape[d])}),
                       corner.inside & in_bounds({index}, {shape[d]}), corner.weight * weight});
      }
    }
  }
  return all;
}

Expr blend(const Tensor& x, const Index& leading, const std::vector<Taps>& taps, Op combine) {
  Expr result;
  for (const auto& [index, inside, weight] : corners(taps, tail(x.shape(), leading.size()))) {
    const Expr term = weight * select(inside, x(joined(leading, index)), 0);
    result = result.defined() ? make(combine, {result, term}) : term;
  }
  return result;
}

}  // namespace tenfold::ops
