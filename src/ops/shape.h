// Operators that rearrange or repeat all the elements of a tensor.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The elements of `x`, in row-major order, in `shape`. One size may be -1, and is then inferred.
Tensor reshape(const Tensor& x, const Shape& shape);
/// `x` without `axes`, which must have size 1. By default, without all that are known to have size 1.
Tensor squeeze(const Tensor& x, const std::optional<Ints>& axes = std::nullopt);
/// `x` with new axes of size 1, which have the positions `axes` in the result.
Tensor expand_dims(const Tensor& x, const Ints& axes);
/// `x` with its axes reordered: axis d of the result is axis `axes`[d] of x. By default they are reversed.
Tensor transpose(const Tensor& x, const Ints& axes = {});
/// `x` with the axes `first` and `second` exchanged.
Tensor swapaxes(const Tensor& x, int64_t first, int64_t second);
/// `x` repeated along its axes of size 1, and along new leading ones, to fill `shape`.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// `x` repeated `repeats`[d] times along each axis d.
Tensor tile(const Tensor& x, const Exprs& repeats);
/// `x` with each element repeated `count` times in a row along `axis`.
Tensor repeat(const Tensor& x, const Expr& count, int64_t axis);
/// `parts` joined along `axis`. Their other dimensions must agree.
Tensor concatenate(const Tensors& parts, int64_t axis = 0);
/// `parts`, which have one shape, joined along a new `axis`.
Tensor stack(const Tensors& parts, int64_t axis = 0);
/// Moves channels of `x`, [batch, channels, height, width], into squares of side `block`. In `mode` "DCR" the place in
/// the square is the outer part of the channel index, and in "CRD" the inner part.
Tensor depth_to_space(const Tensor& x, int64_t block, const std::string& mode = "DCR");
/// The inverse of depth_to_space, for the same `block` and `mode`, of `x`.
Tensor space_to_depth(const Tensor& x, int64_t block, const std::string& mode = "DCR");

}  // namespace tenfold::ops
