// A tensor seen as rows to reduce: a row is all the elements that differ only along the reduced axes.
#pragma once

#include "graph/formula.h"

namespace tenfold::ops {

class Rows {
 public:
  using Formula = std::function<Expr(const Index&)>;

  /// With `keepdims`, a tensor with a value for each row keeps the reduced axes, with size 1.
  Rows(Shape elements, const Ints& axes, bool keepdims = false);

  /// Of a tensor with a value for each row.
  Shape shape() const { return without_reduced(elements_, 1); }
  /// Of one row.
  Shape row_shape() const;
  Expr length() const { return product(row_shape()); }

  /// The row that `element` lies in.
  Index row(const Index& element) const { return without_reduced(element, 0); }
  /// The element at `place`, in `row_shape`, of `row`.
  Index element(const Index& row, const Index& place) const;

  /// For each row, `fold` (sum, max, ...) of `value` at each of its elements.
  Tensor reduce(Reduction (*fold)(const Expr&, Exprs), const Formula& value, std::string name) const;
  /// For each row, the mean of `value` at its elements, which is a float.
  Tensor mean(const Formula& value, const std::string& name) const;

 private:
  Exprs without_reduced(const Exprs& list, const Expr& kept) const;

  Shape elements_;
  Ints axes_;
  bool keepdims_;
};

}  // namespace tenfold::ops
