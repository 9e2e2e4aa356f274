// Tensors made from sizes and scalars. Both may be expressions in dimensions.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `value` as a tensor of rank 0 and type `dtype`.
Tensor asarray(const Expr& value, DType dtype);
/// A tensor of `shape` and `dtype` whose elements are all `value`.
Tensor full(const Shape& shape, const Expr& value, DType dtype);
/// The values of `dtype` from `start` up to, but without, `stop`, in steps of `step`, which may be negative.
Tensor arange(const Expr& start, const Expr& stop, const Expr& step = 1, DType dtype = DType::Int64);
/// The same where `start`, `stop` and `step` are scalars of one type, so that the length is measured as the model runs.
Tensor arange(const Tensor& start, const Tensor& stop, const Tensor& step);
/// A matrix of `rows`, `columns` and `dtype` with ones on the diagonal `k` places above the main one, and else zeros.
Tensor eye(const Expr& rows, const Expr& columns, int64_t k = 0, DType dtype = DType::Float32);
/// Each of `vectors` repeated over the grid that they span. With `indexing` "ij", vector d runs along axis d; with
/// "xy", the first two axes are swapped.
Tensors meshgrid(const Tensors& vectors, const std::string& indexing = "xy");

}  // namespace tenfold::ops
