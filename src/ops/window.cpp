#include "ops/window.h"

#include "ops/checks.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {

Window::Window(Shape size_, Ints strides_, Exprs pads_, Ints dilations_)
    : size(std::move(size_)),
      strides(strides_.empty() ? Ints(rank(), 1) : std::move(strides_)),
      pads(pads_.empty() ? Exprs(2 * rank(), 0) : std::move(pads_)),
      dilations(dilations_.empty() ? Ints(rank(), 1) : std::move(dilations_)) {
  require_length(strides.size(), rank(), "strides");
  require_length(pads.size(), 2 * rank(), "pads");
  require_length(dilations.size(), rank(), "dilations");
  for (const int64_t step : joined(strides, dilations)) {
    if (step < 1) fail("strides and dilations must be positive, not {}", step);
  }
  for (const Expr& taps : size) require(taps > 0, "a window cannot have size {}", {taps});
}

Shape Window::positions(const Shape& input, bool ceil_mode) const {
  require_length(size.size(), input.size(), "the size of the window");
  Shape result;
  for (int d = 0; d < rank(); ++d) {
    require((before(d) >= 0) & (after(d) >= 0), "pads cannot be negative, but are {} and {}", {before(d), after(d)});
    const Expr padded = before(d) + input[d] + after(d), room = padded - span(d);
    require(room > (ceil_mode ? -strides[d] : -1), "a window that spans {} doesn't fit in a padded axis of size {}",
            {span(d), padded});
    result.push_back(ceil_mode ? minimum(ceil_div(room, strides[d]) + 1, ceil_div(before(d) + input[d], strides[d]))
                               : room / strides[d] + 1);
  }
  return result;
}

Index Window::place(const Index& position, const Index& tap) const {
  Index result;
  for (int d = 0; d < rank(); ++d) result.push_back(position[d] * strides[d] + tap[d] * dilations[d] - before(d));
  return result;
}

std::pair<Index, Expr> Window::position_with(const Index& tap, const Index& place) const {
  Index position;
  Expr exists = boolean(true);
  for (int d = 0; d < rank(); ++d) {
    const Expr start = place[d] + before(d) - tap[d] * dilations[d];
    position.push_back(start / strides[d]);
    exists = exists & eq(start % strides[d], 0);
  }
  return {position, exists};
}

Exprs Window::same_pads(const Shape& input, bool odd_cell_first) const {
  require_length(size.size(), input.size(), "the size of the window");
  Exprs totals;
  for (int d = 0; d < rank(); ++d) totals.push_back(maximum(span(d) - 1 - (input[d] - 1) % strides[d], 0));
  return share_padding(totals, odd_cell_first);
}

Exprs share_padding(const Exprs& totals, bool odd_cell_first) {
  const Exprs less = mapped(totals, [](const Expr& total) { return total / 2; });
  const Exprs more = mapped(totals, [](const Expr& total) { return total - total / 2; });
  return odd_cell_first ? joined(more, less) : joined(less, more);
}

Shape spatial_shape(const Tensor& x) {
  require_rank_at_least(x, 3, "a tensor with spatial axes");
  return tail(x.shape(), 2);
}

}  // namespace tenfold::ops
