// The arithmetic of a window that slides over the spatial axes of a tensor [batch, channels, spatial...].
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

struct Window {
  /// Empty lists stand for strides and dilations of 1, and for no padding. `pads` has the amount before each spatial
  /// axis, and then the amount after each.
  Window(Shape size, Ints strides, Exprs pads, Ints dilations);

  Shape size;
  Ints strides;
  Exprs pads;
  Ints dilations;

  int rank() const { return static_cast<int>(size.size()); }
  const Expr& before(int d) const { return pads[d]; }
  const Expr& after(int d) const { return pads[rank() + d]; }
  /// The distance from the first tap to the last, inclusive.
  Expr span(int d) const { return (size[d] - 1) * dilations[d] + 1; }

  /// How many positions the window has along each axis of the spatial shape `input`. With `ceil_mode`, the last may
  /// stick out of the padding, if it starts within the input.
  Shape positions(const Shape& input, bool ceil_mode = false) const;
  /// The place in the input, before padding, of `tap` of the window at `position`.
  Index place(const Index& position, const Index& tap) const;
  /// The position, perhaps out of bounds, of the window that has `tap` on `place`, and whether the strides allow one.
  std::pair<Index, Expr> position_with(const Index& tap, const Index& place) const;

  /// The pads that give ceil(size / stride) positions along each axis of the spatial shape `input`.
  Exprs same_pads(const Shape& input, bool odd_cell_first) const;
};

/// The `pads` that share out a total for each axis evenly.
Exprs share_padding(const Exprs& totals, bool odd_cell_first);

/// The dimensions after batch and channels.
Shape spatial_shape(const Tensor& x);

}  // namespace tenfold::ops
