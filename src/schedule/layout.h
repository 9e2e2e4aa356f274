// How a buffer lies in memory. Formulas always index it in logical order.
#pragma once

#include <vector>

#include "expr/expr.h"

namespace tenfold {

struct Layout {
  /// One dimension in memory. Its coordinate is `(index[axis] / divisor) % size`.
  struct Dimension {
    int axis = 0;
    int64_t divisor = 1;
    int64_t size = 0;      ///< 0 for all that is left of the axis. The next two then make room at its end.
    int64_t multiple = 1;  ///< The extent is rounded up to this, so that whole vectors can be read.
    int64_t padding = 0;   ///< Added after that, so that rows don't alias in cache.
    bool shrinks = false;  ///< Whether `size` gives way to an axis that is shorter.

    bool operator==(const Dimension&) const = default;
  };
  /// Elements outside the tensor that hold `fill`, so that a window needs no bounds test.
  struct Margin {
    Expr before = 0, after = 0;
  };

  std::vector<Dimension> dimensions;  ///< Outermost first.
  std::vector<Margin> margins;        ///< For each logical axis.
  Expr fill;                          ///< Undefined if there are no margins.

  static Layout row_major(int rank);
  /// The axes in this order, outermost first.
  static Layout permuted(const std::vector<int>& order);

  /// Cuts the innermost axis into panels of `width`, and puts the panel's number at `place` among the dimensions.
  Layout& cut_into_panels(int64_t width, int place);

  /// Refuses a layout that would give two elements one place.
  void validate(int rank) const;

  /// For a buffer that holds `extents` elements along each axis, margins included.
  Shape physical_shape(const Shape& extents) const;
  /// `index` counts from the buffer's first element.
  Index physical_index(const Index& index) const;
  /// The place of an element in a buffer that holds all of a tensor of `shape`, up to a constant.
  Expr offset(const Index& index, const Shape& shape) const;
  /// `shape` with the margins.
  Shape with_margins(const Shape& shape) const;
  /// The logical axes from outermost to innermost, each where its finest part lies.
  std::vector<int> order() const;
};

/// A read that gives a constant outside its tensor: what `Tensor::padded` builds.
struct PaddedRead {
  Expr element, fill;
};
std::optional<PaddedRead> as_padded_read(const Expr& e);

}  // namespace tenfold
