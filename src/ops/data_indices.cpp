#include "ops/data_indices.h"

#include "graph/formula.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/positions.h"

namespace tenfold::ops {
namespace {

Expr checked_place(const Expr& element, const Expr& extent, Negative negative, std::string_view what) {
  const Expr index = cast(DType::Int64, element);
  const bool wraps = negative == Negative::CountsFromEnd && !is_unsigned(element.dtype());
  return checked((index >= (wraps ? -extent : 0)) & (index < extent),
                 wraps ? select(index < 0, index + extent, index) : index,
                 fmt::format("{} {{}} is out of range for an axis of size {{}}", what), {index, extent});
}

}  // namespace

DataIndices::DataIndices(const Tensor& indices, Expr extent, Negative negative, std::string_view what)
    : extent_(std::move(extent)) {
  require_type({indices}, integers);
  const auto place = [&](const Index& i) { return checked_place(indices(i), extent_, negative, what); };
  checked_ = compute(indices.shape(), place, "checked_indices");
}

DataCoordinates::DataCoordinates(const Tensor& indices, int64_t axis, const Shape& extents) {
  require_type({indices}, integers);
  require_rank_at_least(indices, 1, "the indices");
  axis_ = normalize_axis(axis, indices.rank());
  const std::optional<int64_t> count = indices.dim(axis_).as_int();
  if (!count) fail<Unsupported>("the number of coordinates must be fixed, but is {}", indices.dim(axis_));
  if (*count > std::ssize(extents)) fail("{} coordinates are too many for shape {}", *count, to_string(extents));
  extents_ = part(extents, 0, *count);

  const auto place = [&](const Index& i) {
    return checked_place(indices(i), choose(i[axis_], extents_), Negative::CountsFromEnd, "index");
  };
  checked_ = extents_.empty() ? indices : compute(indices.shape(), place, "checked_indices");
}

Shape DataCoordinates::shape() const { return spliced(checked_.shape(), axis_, 1, {}); }

Index DataCoordinates::operator()(const Index& index) const {
  Index place;
  for (const Expr& extent : extents_) {
    place.push_back(clamp_index(checked_(spliced(index, axis_, 0, {std::ssize(place)})), extent));
  }
  return place;
}

const auto checked_divisor_op = define("checked_divisor", {}, [](const Tensor& x) {
  require_type({x}, integers);
  return compute(x.shape(), [&](const Index& i) { return checked(ne(x(i), 0), x(i), "integer division by zero"); });
});
Tensor checked_divisor(const Tensor& x) { return checked_divisor_op(x); }

}  // namespace tenfold::ops
