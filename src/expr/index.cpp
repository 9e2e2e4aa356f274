#include "expr/index.h"

#include <fmt/format.h>

#include <algorithm>

#include "expr/polynomial.h"
#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold {

Expr product(const Exprs& factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

Exprs extents_of(const Exprs& axes) {
  return mapped(axes, [](const Expr& a) { return a.extent(); });
}

Exprs axes_over(const Shape& shape, std::string_view prefix) {
  Exprs axes;
  for (const Expr& extent : shape) axes.push_back(axis(extent, fmt::format("{}{}", prefix, axes.size())));
  return axes;
}

Expr flatten_index(const Index& index, const Shape& shape) {
  Expr flat = 0;
  for (size_t d = 0; d < shape.size(); ++d) flat = flat * shape[d] + index[d];
  return flat;
}

Index unflatten_index(const Expr& flat, const Shape& shape) {
  Index index(shape.size());
  Expr rest = flat;
  for (size_t d = shape.size(); d-- > 0;) {
    index[d] = d == 0 ? rest : rest % shape[d];
    rest = rest / shape[d];
  }
  return index;
}

Expr in_bounds(const Index& index, const Shape& shape) {
  Expr inside = boolean(true);
  for (size_t d = 0; d < shape.size(); ++d) inside = inside & (index[d] >= 0) & (index[d] < shape[d]);
  return inside;
}

Expr choose(const Expr& which, const Exprs& choices) {
  const auto among = [&](const auto& self, int64_t begin, int64_t end) -> Expr {
    if (end - begin == 1) return choices.at(begin);
    const int64_t middle = (begin + end) / 2;
    return select(which < middle, self(self, begin, middle), self(self, middle, end));
  };
  return among(among, 0, std::max<int64_t>(std::ssize(choices), 1));
}

int64_t estimate(const Expr& index) {
  if (const auto value = index.as_int()) return *value;
  constexpr int64_t unknown = 16;  // For a value from data, such as the length of a ragged row.
  Rewriter typical([&](const Expr& e) -> Expr {
    if (e.op() == Op::Var && e.extent().defined()) return std::max<int64_t>(estimate(e.extent()) - 1, 0);
    if (e.op() == Op::Var && e->estimate > 0) return e->estimate;
    return e.op() == Op::Const ? e : constant(e.dtype(), unknown);
  });
  return typical(index).as_int().value_or(unknown);
}

std::optional<Linear> linear_in(const Expr& index, const Expr& var) {
  if (!uses(index, var)) return Linear{0, index};
  if (!index->is_index) return std::nullopt;
  const auto [stride, offset] = Polynomial(index).split(Term{1, {var}});
  const Linear parts{stride.expr(), offset.expr()};
  return uses(parts.stride, var) || uses(parts.offset, var) ? std::nullopt : std::optional(parts);
}

}  // namespace tenfold
