// Random numbers, as a hash of a seed and each element's position. They depend on nothing else: every call, with any
// number of threads, gives the same ones.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// Floats of `shape` and `dtype` that `seed` spreads evenly over [0, 1).
Tensor random_uniform(const Shape& shape, int64_t seed, DType dtype = DType::Float32);
/// Floats of `shape` and `dtype` that `seed` draws from the normal distribution with mean 0 and variance 1.
Tensor random_normal(const Shape& shape, int64_t seed, DType dtype = DType::Float32);
/// For each row of the matrix `logits`, `count` int64 columns that `seed` draws by the row's softmax.
Tensor random_categorical(const Tensor& logits, const Expr& count, int64_t seed);

}  // namespace tenfold::ops
