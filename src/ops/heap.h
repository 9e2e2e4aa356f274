// A binary heap of int64 items within a loop program: what picking the best few is written with.
#pragma once

#include "graph/loop_builder.h"

namespace tenfold::ops {

/// Whether `a` is less than `b`, where a NaN is greater than any number.
Expr sorts_below(const Expr& a, const Expr& b);

/// Of a positive int64 below 2^53, rounded down.
Expr floor_log2(const Expr& n);

/// Its top is the item that comes last in a total order.
class Heap {
 public:
  /// Whether one item comes before another. It may add statements.
  using Order = std::function<Expr(const Expr&, const Expr&)>;

  Heap(LoopBuilder& builder, const Expr& capacity, Order before);

  Expr size() { return b_.read(size_, {}); }
  /// Adds an item in no order. `arrange` must follow, before any of the rest.
  void append(const Expr& item);
  void arrange();

  Expr top() { return b_.read(items_, {0}); }
  void replace_top(const Expr& item) { sink(item, 0); }
  Expr pop();

 private:
  /// Puts `item` at `slot`, or as far below it as the order asks.
  void sink(const Expr& item, const Expr& slot);

  LoopBuilder& b_;
  Order before_;
  ArrayRef items_, size_;
  Expr levels_;
};

}  // namespace tenfold::ops
