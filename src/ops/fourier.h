// Fourier transforms and their windows. The last axis of a signal has the real part and, if its size is 2, the
// imaginary part.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The complex discrete Fourier transform of `x` along `axis`, or its `inverse`, which divides by the length. The time
/// is n log n for a fixed length n with small prime factors, and n squared for any other.
Tensor dft(const Tensor& x, int64_t axis = -2, bool inverse = false);
/// The runs of `length` elements that start every `step` along `axis` of `x`, which becomes two: run, and place in it.
Tensor frames(const Tensor& x, const Expr& length, const Expr& step, int64_t axis = -1);
/// A vector of `size` and `dtype` whose element n is the sum of `coefficients`[k] cos(2 pi k n / `period`).
Tensor cosine_window(const Expr& size, const Expr& period, const std::vector<double>& coefficients,
                     DType dtype = DType::Float32);

}  // namespace tenfold::ops
