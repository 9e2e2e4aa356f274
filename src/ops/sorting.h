// Operators that put elements in order. A NaN is greater than any number, and equal elements keep their order.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The int64 places of the `k` greatest elements of `x` along `axis`, the greatest first, or without `largest` those of
/// the least, the least first.
Tensor argtopk(const Tensor& x, const Expr& k, int64_t axis = -1, bool largest = true);
/// The int64 places along `axis` that put `x` in rising order, or in falling order with `descending`.
Tensor argsort(const Tensor& x, int64_t axis = -1, bool descending = false);
/// The distinct slices of `x` along `axis`, or its distinct elements without one: `sorted`, or else in order of first
/// appearance. Also gives the int64 place where each first appears, which of them each slice of x is, and their counts.
Tensors unique(const Tensor& x, std::optional<int64_t> axis = std::nullopt, bool sorted = true);

}  // namespace tenfold::ops
