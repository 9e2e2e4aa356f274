// Products of matrices and of tensors. 16-bit floats accumulate in float32.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The products of the matrices in the last two axes of `a` and `b`, whose other axes are broadcast together. A vector
/// counts as one row of a or one column of b, and the result lacks that axis. The sums start from `bias`, if it is
/// given, broadcast to the result.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias = {});

/// The float32 `x`, which is a factor in a model of the 16-bit type `dtype`. A target whose tensor cores need that type
/// rounds it.
Tensor half_factor(const Tensor& x, DType dtype);

/// Einstein summation, as in NumPy: `equation`, such as "bij,bjk->bik", has a letter for each axis of each of
/// `operands`, and the letters that the result lacks are summed over. A letter that is repeated in one operand takes
/// its diagonal, and "..." stands for broadcast axes. Operands are multiplied in pairs, in the cheapest order.
Tensor einsum(const std::string& equation, const Tensors& operands);

/// For each row of the matrix `x` and each of its `groups`, [rows, choices], the row times that one of `weights`,
/// [groups, depth, columns], plus that row of `bias` if it is given.
Tensor grouped_matmul(const Tensor& x, const Tensor& weights, const Tensor& groups, const Tensor& bias = {});

/// The determinants of the square matrices in the last two axes of `x`.
Tensor det(const Tensor& x);

}  // namespace tenfold::ops
