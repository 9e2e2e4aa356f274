// Operators that update a copy of a tensor at places given by an integer tensor.
//
// A negative index counts from the end, and one that is out of range fails the call. Updates to one place apply in
// order, so in the mode "update" the last wins. The other modes are "add", "mul", "min", "max" and
// "mean", which counts the element itself too, and rounds integers down.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// A copy of `data` in which slices are combined, by `mode`, with those of `updates`. The leading coordinates of each
/// slice lie along the axis `index_axis` of `indices`. The updates have the other axes of the indices, and then those
/// of a slice.
Tensor scatter_nd(const Tensor& data, const Tensor& indices, const Tensor& updates, const std::string& mode = "update",
                  int64_t index_axis = -1);
/// A copy of `data` in which each element of `updates` is combined, by `mode`, with the one at the same position but
/// with the matching element of `indices` along `axis`. The indices are broadcast to the shape of the updates.
Tensor scatter_elements(const Tensor& data, const Tensor& indices, const Tensor& updates, int64_t axis = 0,
                        const std::string& mode = "update");

}  // namespace tenfold::ops
