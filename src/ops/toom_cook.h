// Correlation along one axis with fewer products than the definition takes: transform a stretch of input and the
// filter, multiply them element by element, and transform the products into a stretch of output.
#pragma once

#include "expr/expr.h"

namespace tenfold::ops {

/// F(outputs, taps) in Winograd's notation. A stride splits input and filter into phases, each with its own products.
struct ToomCook {
  int64_t outputs, taps, stride;

  int64_t inputs() const { return (outputs - 1) * stride + taps; }
  int64_t products() const { return inputs(); }
  /// Whether no phase needs more interpolation points than F(4, 3), past which the rounding error grows quickly.
  bool is_accurate() const;

  Exprs transform_input(const Exprs& values) const;
  Exprs transform_filter(const Exprs& values) const;
  Exprs transform_products(const Exprs& values) const;
};

}  // namespace tenfold::ops
