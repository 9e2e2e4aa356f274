// Reading the equation of an Einstein summation.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenfold::ops {

/// A small number for each axis. Axes with equal labels run together.
using Labels = std::vector<int>;

struct EinsumEquation {
  std::vector<Labels> operands;
  Labels result;
  std::string names;  ///< The letter of each label, or '.' for an axis of the ellipsis.
};

/// Without "->", the result has the axes of the ellipsis, and then the letters that occur once, in ASCII order.
EinsumEquation parse_einsum(std::string_view text, const std::vector<int>& ranks);

}  // namespace tenfold::ops
