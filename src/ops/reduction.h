// Reductions. Each reduces `x` along `axis`: one axis, several, or by default all. With `exclude` it reduces the other
// axes in their place, and with `keepdims` the reduced axes stay, with size 1. 16-bit floats accumulate in float32.
#pragma once

#include <initializer_list>

#include "graph/tensor.h"

namespace tenfold::ops {

/// One axis, a list of them, or by default all.
struct Axes {
  Axes() = default;
  Axes(int64_t axis) : list(Ints{axis}) {}
  Axes(Ints axes) : list(std::move(axes)) {}
  Axes(std::initializer_list<int64_t> axes) : list(axes) {}

  std::optional<Ints> list;
};

/// The sum of `x` along `axis`, or the others with `exclude`; `keepdims` keeps them. An empty sum is 0.
Tensor sum(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false);
/// The product of `x` along `axis`, or the others with `exclude`; `keepdims` keeps them. An empty product is 1.
Tensor prod(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false);
/// The greatest of `x` along `axis`, or the others with `exclude`; `keepdims` keeps them. A NaN wins, and an empty
/// axis gives the lowest value of the type. For bools, this is whether any holds.
Tensor max(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false);
/// The least of `x` along `axis`, or the others with `exclude`; `keepdims` keeps them. A NaN wins, and an empty axis
/// gives the highest value of the type. For bools, this is whether all hold.
Tensor min(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false);
/// The mean of `x` along `axis`, or the others with `exclude`; `keepdims` keeps them. Integers round toward zero.
Tensor mean(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false);
/// The mean squared distance of `x` from its mean along `axis`, or the others with `exclude`; `keepdims` keeps them.
Tensor var(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false);
/// log(sum(exp(`x`))) along `axis`, or the others with `exclude`, without overflow; `keepdims` keeps them.
Tensor logsumexp(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false);

/// The int64 place of the greatest element of `x` along `axis`, or the others with `exclude`; `keepdims` keeps them.
/// Several axes give the row-major place among them. Ties go to the first place, or to the last with
/// `select_last_index`. A NaN wins, and an empty axis is an error.
Tensor argmax(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false,
              bool select_last_index = false);
/// Like argmax, with the same `axis`, `keepdims`, `exclude` and `select_last_index`, for the least element of `x`.
Tensor argmin(const Tensor& x, const Axes& axis = {}, bool keepdims = false, bool exclude = false,
              bool select_last_index = false);

}  // namespace tenfold::ops
