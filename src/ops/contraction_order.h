// Choosing the order in which to multiply several tensors.
#pragma once

#include <cstdint>
#include <utility>

#include "ops/einsum_equation.h"

namespace tenfold::ops {

/// The positions, in rising order, of the two `terms` to multiply first. `sizes` has the size of each label.
std::pair<size_t, size_t> next_contraction(const std::vector<Labels>& terms, const Labels& result,
                                           const std::vector<int64_t>& sizes);

}  // namespace tenfold::ops
