#include "schedule/layout.h"

#include <algorithm>
#include <numeric>

#include "expr/index.h"
#include "expr/walk.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {

Layout Layout::row_major(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return permuted(order);
}

Layout Layout::permuted(const std::vector<int>& order) {
  return {mapped(order, [](int axis) { return Dimension{axis}; }), std::vector<Margin>(order.size())};
}

Layout& Layout::cut_into_panels(int64_t width, int place) {
  dimensions.back().size = width;
  dimensions.insert(dimensions.begin() + place, {.axis = dimensions.back().axis, .divisor = width});
  return *this;
}

void Layout::validate(int rank) const {
  for (const Dimension& d : dimensions) {
    if (d.axis < 0 || d.axis >= rank) fail("the layout names axis {}, but the rank is {}", d.axis, rank);
    if (d.divisor < 1 || d.size < 0 || d.multiple < 1 || d.padding < 0) fail("the sizes of a layout must be positive");
  }
  if (std::ssize(margins) != rank) fail("the layout is for rank {}, not {}", margins.size(), rank);
  const auto is_size = [](const Expr& e) { return e->is_index && e->low >= 0 && !e->has_load; };
  if (!std::ranges::all_of(margins, [&](const Margin& m) { return is_size(m.before) && is_size(m.after); }))
    fail("a margin must be a size");
  if (fill.defined() && (fill.op() != Op::Const || rank == 0)) fail("a fill must be a constant, and needs an axis");
  for (int axis = 0; axis < rank; ++axis) {
    auto digits = filtered(dimensions, [&](const Dimension& d) { return d.axis == axis; });
    std::ranges::sort(digits, {}, &Dimension::divisor);
    int64_t covered = 1;
    for (const Dimension& digit : digits) covered = digit.divisor == covered ? covered * digit.size : -1;
    if (covered != 0) fail("the layout must hold each part of axis {} exactly once", axis);
  }
}

Shape Layout::physical_shape(const Shape& extents) const {
  return mapped(dimensions, [&](const Dimension& d) {
    if (d.shrinks) return minimum(d.size, ceil_div(extents[d.axis], d.divisor));
    return d.size > 0 ? Expr(d.size) : round_up(ceil_div(extents[d.axis], d.divisor), d.multiple) + d.padding;
  });
}

Index Layout::physical_index(const Index& index) const {
  return mapped(dimensions, [&](const Dimension& d) {
    const Expr coordinate = index[d.axis] / d.divisor;
    return d.size > 0 ? coordinate % d.size : coordinate;
  });
}

Expr Layout::offset(const Index& index, const Shape& shape) const {
  return flatten_index(physical_index(index), physical_shape(with_margins(shape)));
}

Shape Layout::with_margins(const Shape& shape) const {
  Shape extents;
  for (size_t d = 0; d < shape.size(); ++d) extents.push_back(margins[d].before + shape[d] + margins[d].after);
  return extents;
}

std::vector<int> Layout::order() const {
  const auto finest = filtered(dimensions, [](const Dimension& d) { return d.divisor == 1; });
  return mapped(finest, [](const Dimension& d) { return d.axis; });
}

std::optional<PaddedRead> as_padded_read(const Expr& e) {
  if (e.op() != Op::Select || e.arg(1).op() != Op::Load || e.arg(2).op() != Op::Const) return std::nullopt;
  const Expr& element = e.arg(1);
  if (e.arg(0) != in_bounds(element->args, element->array->shape)) return std::nullopt;
  // The test also guards whatever the index itself reads or checks, and no margin can stand in for that.
  const auto is_safe = [](const Expr& inner) { return proven(in_bounds(inner->args, inner->array->shape)); };
  if (element->has_check || !std::ranges::all_of(find_all(element->args, Op::Load), is_safe)) return std::nullopt;
  return PaddedRead{element, e.arg(2)};
}

}  // namespace tenfold
