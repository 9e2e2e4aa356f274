// The checks that operators open with.
#pragma once

#include <initializer_list>

#include "expr/print.h"
#include "graph/operator.h"

namespace tenfold::ops {

/// A set of element types.
struct Kinds {
  std::string_view letters;  ///< Of `DTypeInfo::kind`.
  std::string_view description;
};
inline constexpr Kinds floats{"f", "floats"};
inline constexpr Kinds integers{"iu", "integers"};
inline constexpr Kinds numbers{"iuf", "numbers"};
inline constexpr Kinds bools{"b", "bools"};
inline constexpr Kinds bits{"biu", "integers or bools"};
inline constexpr Kinds comparable{"biuf", "numbers or bools"};
inline constexpr Kinds anything{"biufs", "anything"};

/// The tensors, apart from undefined ones, must have one type, and it must be among `kinds`.
void require_type(const Tensors& tensors, Kinds kinds);
void require_rank(const Tensor& x, int rank, std::string_view what);
void require_rank_at_least(const Tensor& x, int rank, std::string_view what);
void require_shape(const Tensor& x, const Shape& shape, std::string_view what);
/// Along every axis but `except`, `shape` may be no longer than `bounds`.
void require_within(const Shape& shape, const Shape& bounds, int except);
/// No dimension may be negative.
void require_sizes(const Shape& shape);
void require_length(size_t length, size_t expected, std::string_view what);
void require_option(std::string_view value, std::initializer_list<std::string_view> options, std::string_view what);

/// Positions in [0, rank), in the given order. An axis may not be named twice.
Ints normalize_axes(const Ints& axes, int rank);
/// The integers in [first, last).
Ints axis_range(int64_t first, int64_t last);

/// A shape as part of the message of a requirement.
inline std::string shown(const Shape& shape) { return escape_braces(to_string(shape)); }

}  // namespace tenfold::ops
