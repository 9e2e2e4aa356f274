// Random numbers, as a hash of a seed, a key and each element's position. They depend on nothing else, such as the
// number of threads. A key is an int64 scalar, and may be left out.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// A key that is drawn anew each time that its node runs: in each call, and in each iteration of a loop around it.
Tensor random_key();
/// A key that follows from `counters`, such as the iterations of the loops around it. Undefined if there are none.
Tensor counter_key(const Exprs& counters);

/// Floats of `shape` and `dtype`, spread evenly over [0, 1).
Tensor random_uniform(const Shape& shape, int64_t seed, DType dtype = DType::Float32, const Tensor& key = {});
/// Floats of `shape` and `dtype` from the normal distribution with mean 0 and variance 1.
Tensor random_normal(const Shape& shape, int64_t seed, DType dtype = DType::Float32, const Tensor& key = {});
/// For each row of the matrix `logits`, `count` int64 columns, drawn by the row's softmax.
Tensor random_categorical(const Tensor& logits, const Expr& count, int64_t seed, const Tensor& key = {});

}  // namespace tenfold::ops
