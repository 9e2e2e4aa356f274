#include "ops/toom_cook.h"

#include <cmath>
#include <map>

#include "support/lists.h"

namespace tenfold::ops {
namespace {

using Numbers = std::vector<double>;

/// The finite ones of `count` points; the last is infinity. Opposite points share their sums. Points that are nearly
/// reciprocal keep the matrices balanced: these give half the error of 1 and 1/2, and are exact in binary.
Numbers finite_points(int64_t count) {
  Numbers points = count >= 5 ? Numbers{0.625, -0.625, 1.5, -1.5} : count >= 3 ? Numbers{1, -1} : Numbers{};
  if (count % 2 == 0) points.push_back(0);
  return points;
}

/// The coefficients, lowest first, of the monic polynomial whose roots are all of `points` but the one at `left_out`.
Numbers polynomial_without(const Numbers& points, size_t left_out) {
  Numbers coefficients = {1};
  for (size_t i = 0; i < points.size(); ++i) {
    if (i == left_out) continue;
    coefficients.insert(coefficients.begin(), 0);
    for (size_t k = 0; k + 1 < coefficients.size(); ++k) coefficients[k] -= points[i] * coefficients[k + 1];
  }
  return coefficients;
}

Expr plus_multiple(const Expr& total, double factor, const Expr& value) {
  if (!total.defined()) return factor == 1 ? value : value * factor;
  return factor == 1    ? total + value
         : factor == -1 ? total - value
                        : fma(value, constant(value.dtype(), factor), total);
}

/// The sum of `values` by `weights`. Terms of one `group` are added first, without their common factor, so that rows
/// of a matrix that differ only in those factors share the work.
Expr weighted_sum(const Numbers& weights, const Exprs& values, const std::function<size_t(size_t)>& group) {
  std::map<size_t, std::pair<double, Expr>, std::greater<>> groups;
  for (size_t i = weights.size(); i-- > 0;) {
    if (weights[i] == 0) continue;
    auto& [factor, sum] = groups.try_emplace(group(i), weights[i], Expr()).first->second;
    sum = plus_multiple(sum, weights[i] / factor, values[i]);
  }
  Expr total;
  for (const bool is_plain : {true, false}) {
    for (const auto& [key, part] : groups) {
      if ((part.first == 1) == is_plain) total = plus_multiple(total, part.first, part.second);
    }
  }
  return total;
}

Exprs every(int64_t step, int64_t first, const Exprs& values) {
  Exprs picked;
  for (int64_t i = first; i < std::ssize(values); i += step) picked.push_back(values[i]);
  return picked;
}

int64_t taps_in_phase(const ToomCook& form, int64_t phase) {
  return (form.taps - phase + form.stride - 1) / form.stride;
}

}  // namespace

bool ToomCook::is_accurate() const { return stride <= taps && outputs + taps_in_phase(*this, 0) - 1 <= 6; }

// A phase of one tap has nothing to save, and so is not transformed.

Exprs ToomCook::transform_input(const Exprs& values) const {
  Exprs result;
  for (int64_t phase = 0; phase < stride; ++phase) {
    const Exprs line = every(stride, phase, values);
    const Numbers points = finite_points(std::ssize(line));
    const auto parity = [](size_t i) { return i % 2; };
    for (size_t i = 0; i < line.size(); ++i) {
      result.push_back(taps_in_phase(*this, phase) == 1 ? line[i]
                                                        : weighted_sum(polynomial_without(points, i), line, parity));
    }
  }
  return result;
}

Exprs ToomCook::transform_filter(const Exprs& values) const {
  Exprs result;
  for (int64_t phase = 0; phase < stride; ++phase) {
    const Exprs line = every(stride, phase, values);
    const int64_t count = outputs + std::ssize(line) - 1;
    const Numbers points = line.size() > 1 ? finite_points(count) : Numbers();
    for (const double point : points) {
      double scale = 1;
      for (const double other : points) scale *= other == point ? 1 : point - other;
      Expr total;
      for (size_t k = 0; k < (point == 0 ? 1 : line.size()); ++k)
        total = plus_multiple(total, std::pow(point, k) / scale, line[k]);
      result.push_back(total);
    }
    result.insert(result.end(), count - points.size(), line.back());
  }
  return result;
}

Exprs ToomCook::transform_products(const Exprs& values) const {
  Exprs result(outputs);
  auto next = values.begin();
  for (int64_t phase = 0; phase < stride; ++phase) {
    const int64_t count = outputs + taps_in_phase(*this, phase) - 1;
    const Exprs line(next, next + count);
    next += count;
    const auto pair = [&](size_t i) { return i + 1 < line.size() ? i / 2 : i; };
    for (int64_t k = 0; k < outputs; ++k) {
      Numbers powers = mapped(finite_points(count), [&](double point) { return std::pow(point, k); });
      powers.push_back(k + 1 == outputs ? 1 : 0);
      result[k] = plus_multiple(result[k], 1, count == outputs ? line[k] : weighted_sum(powers, line, pair));
    }
  }
  return result;
}

}  // namespace tenfold::ops
