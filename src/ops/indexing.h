// Operators that read at places given by an integer tensor. A negative index counts from the end, and one that is out
// of range fails the call.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The slices of `x` at `indices` along `axis`, whose place the axes of the indices take. Without an axis, x is
/// flattened first.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int64_t> axis = std::nullopt);
/// For each element of `indices`, the element of `x` at the same position but with that index along `axis`. The
/// indices are first broadcast to `shape`, if it is given; along other axes they may be shorter than x.
Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis, const Shape& shape = {});
/// Like gather_elements, but `x` and `indices` are broadcast together along all axes other than `axis`.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);
/// The slices of `x` whose leading coordinates lie along the last axis of `indices`. The first `batch_dims` axes are
/// shared by both, and the coordinates address the axes after them.
Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_dims = 0);
/// NumPy's `x`[i, :, j]. `indices` has a tensor for each leading axis, or an undefined one to keep the axis whole. They
/// are broadcast together; their shape takes the place of the indexed axes if those are adjacent, or else comes first.
Tensor advanced_index(const Tensor& x, const Tensors& indices);
/// Whether each of `indices` names each place along a new `axis` of size `depth`. One out of range names none.
Tensor one_hot(const Tensor& indices, const Expr& depth, int64_t axis = -1);

/// `x` with the first `lengths`[b] elements along `axis` reversed, for each place b along `batch_axis`.
Tensor reverse_prefixes(const Tensor& x, const Tensor& lengths, int64_t axis, int64_t batch_axis);

}  // namespace tenfold::ops
