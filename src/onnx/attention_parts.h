// What the attention operators of all domains share.
#pragma once

#include "onnx/use.h"

namespace tenfold::onnx {

/// From [batch, sequence, heads * width] to [batch, sequence, heads, width].
Tensor split_heads(const Tensor& x, int64_t heads);
Tensor join_heads(const Tensor& x);
/// `x` with each of its heads, on `axis`, repeated to make `heads`.
Tensor shared_by(const Tensor& x, const Expr& heads, int axis);

/// 0 where `allowed` holds, and minus infinity elsewhere.
Tensor as_bias(const Tensor& allowed, DType dtype);

// These take [batch, heads, sequence, width]. Keys and values may have fewer heads, and a narrower type.

/// Each query times each key, times `scale`, or by default over the root of the width.
Tensor attention_scores(const Tensor& queries, const Tensor& keys, std::optional<double> scale);
/// `scores` squeezed into the range that the node's attribute "softcap" gives, if any.
Tensor soft_capped(Use& n, const Tensor& scores);
/// With `lengths`, only that many rows of each sample are read, since a weight of 0 would not hide a NaN in the others.
Tensor weighted_values(const Tensor& weights, const Tensor& values, const Tensor& lengths = {});

}  // namespace tenfold::onnx
