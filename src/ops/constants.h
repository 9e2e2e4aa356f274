// What is known of a tensor's elements before the model runs, for rules that hold only for some values.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The elements in row-major order, if the tensor is a small or a stored constant, reshaped or not.
std::optional<std::vector<double>> constant_values(Tensor x);
/// The value that all those elements have, if there is one.
std::optional<double> uniform_value(const Tensor& x);
/// That value as a constant of rank 0, or else `x`.
Tensor collapsed(const Tensor& x);

}  // namespace tenfold::ops
