#include "ops/rows.h"

#include "ops/checks.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {

Rows::Rows(Shape elements, const Ints& axes, bool keepdims)
    : elements_(std::move(elements)),
      axes_(normalize_axes(axes, static_cast<int>(elements_.size()))),
      keepdims_(keepdims) {
  std::ranges::sort(axes_);
}

Shape Rows::row_shape() const {
  return mapped(axes_, [&](int64_t d) { return elements_[d]; });
}

Exprs Rows::without_reduced(const Exprs& list, const Expr& kept) const {
  Exprs result;
  for (int d = 0; d < std::ssize(list); ++d) {
    if (!contains(axes_, d)) {
      result.push_back(list[d]);
    } else if (keepdims_) {
      result.push_back(kept);
    }
  }
  return result;
}

Index Rows::element(const Index& row, const Index& place) const {
  Index result = row;
  for (size_t a = 0; a < axes_.size(); ++a) result = spliced(result, axes_[a], keepdims_ ? 1 : 0, {place[a]});
  return result;
}

Tensor Rows::reduce(Reduction (*fold)(const Expr&, Exprs), const Formula& value, std::string name) const {
  if (axes_.empty()) return compute(shape(), value, std::move(name));
  const Exprs k = axes_over(row_shape(), "k");
  return compute(shape(), [&](const Index& r) { return fold(value(element(r, k)), k); }, std::move(name));
}

Tensor Rows::mean(const Formula& value, const std::string& name) const {
  const Tensor total = reduce(tenfold::sum, value, name + "_sum");
  return compute(shape(), [&](const Index& r) { return total(r) / cast(total.dtype(), length()); }, name);
}

}  // namespace tenfold::ops
