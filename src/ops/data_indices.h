// Indices and divisors that come from data: checked once, in a stage of their own, and then safe to use.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

enum class Negative : uint8_t { CountsFromEnd, IsAnError };

/// Places along one axis.
class DataIndices {
 public:
  /// `what` names an index in the message for one that is out of range.
  DataIndices(const Tensor& indices, Expr extent, Negative negative = Negative::CountsFromEnd,
              std::string_view what = "index");

  /// The place that the element at `index` names.
  Expr operator()(const Index& index) const { return clamp_index(checked_(index), extent_); }

 private:
  Expr extent_;
  Tensor checked_;
};

/// Places along several axes, whose coordinates lie along one axis of a tensor.
class DataCoordinates {
 public:
  /// The coordinates address the first axes of `extents`.
  DataCoordinates(const Tensor& indices, int64_t axis, const Shape& extents);

  /// How many coordinates a place has.
  size_t count() const { return extents_.size(); }
  /// The shape of the indices, without the axis of the coordinates.
  Shape shape() const;
  /// The place at `index`, which lies in `shape`.
  Index operator()(const Index& index) const;

 private:
  int axis_;
  Shape extents_;
  Tensor checked_;
};

/// The integers `x`. A zero among them fails the call.
Tensor checked_divisor(const Tensor& x);

}  // namespace tenfold::ops
