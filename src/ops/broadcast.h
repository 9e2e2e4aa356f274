// NumPy's broadcasting, on dimensions that may be known only at run time.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The shape that both broadcast to. Requires that there is one.
Shape broadcast_shapes(const Shape& a, const Shape& b);
Shape broadcast_shapes(const Tensors& tensors);
/// Requires that `from` broadcasts to `to`.
void require_broadcast(const Shape& from, const Shape& to);

/// The index into `from` that `index`, in the shape `to` that it broadcasts to, stands for.
Index broadcast_index(const Shape& from, const Shape& to, const Index& index);
/// The element at `index` of `x` broadcast to `shape`.
inline Expr broadcast_load(const Tensor& x, const Shape& shape, const Index& index) {
  return x(broadcast_index(x.shape(), shape, index));
}

}  // namespace tenfold::ops
