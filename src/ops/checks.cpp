#include "ops/checks.h"

#include <fmt/ranges.h>

#include "support/lists.h"

namespace tenfold::ops {

void require_type(const Tensors& tensors, Kinds kinds) {
  const Tensors given = filtered(tensors, [](const Tensor& x) { return x.defined(); });
  for (const Tensor& x : given) {
    if (!contains(kinds.letters, info(x.dtype()).kind)) fail("expected {}, not {}", kinds.description, x.dtype());
    if (x.dtype() != given[0].dtype()) fail("operands of types {} and {} differ", given[0].dtype(), x.dtype());
  }
}

void require_rank(const Tensor& x, int rank, std::string_view what) {
  if (x.rank() != rank) fail("{} must have rank {}, not shape {}", what, rank, to_string(x.shape()));
}

void require_rank_at_least(const Tensor& x, int rank, std::string_view what) {
  if (x.rank() < rank) fail("{} must have rank {} or more, not shape {}", what, rank, to_string(x.shape()));
}

void require_shape(const Tensor& x, const Shape& shape, std::string_view what) {
  if (x.shape() == shape) return;
  if (x.rank() != std::ssize(shape))
    fail("{} must have shape {}, not {}", what, to_string(shape), to_string(x.shape()));

  const std::string message =
      fmt::format("{} must have shape {}, not {}: {{}} and {{}} differ", what, shown(shape), shown(x.shape()));
  for (int d = 0; d < x.rank(); ++d) require(eq(shape[d], x.dim(d)), message, {shape[d], x.dim(d)});
}

void require_within(const Shape& shape, const Shape& bounds, int except) {
  for (int d = 0; d < std::ssize(shape); ++d) {
    if (d == except) continue;
    require(shape[d] <= bounds[d], "along axis {} the indices have size {}, but the data only {}",
            {d, shape[d], bounds[d]});
  }
}

void require_sizes(const Shape& shape) {
  for (const Expr& size : shape) {
    if (size.dtype() != DType::Int64) fail("a size must be an int64, not a {}", size.dtype());
    require(size >= 0, "a dimension cannot have size {}", {size});
  }
}

void require_length(size_t length, size_t expected, std::string_view what) {
  if (length != expected) fail("{} must have {} values, not {}", what, expected, length);
}

void require_option(std::string_view value, std::initializer_list<std::string_view> options, std::string_view what) {
  if (contains(options, value)) return;
  fail<Unsupported>("{} '{}' is not supported; choose from {}", what, value, fmt::join(options, ", "));
}

Ints normalize_axes(const Ints& axes, int rank) {
  Ints result;
  for (const int64_t axis : axes) {
    const int64_t position = normalize_axis(axis, rank);
    if (contains(result, position)) fail("axis {} is named twice in {}", position, axes);
    result.push_back(position);
  }
  return result;
}

Ints axis_range(int64_t first, int64_t last) {
  Ints result;
  for (int64_t axis = first; axis < last; ++axis) result.push_back(axis);
  return result;
}

}  // namespace tenfold::ops
