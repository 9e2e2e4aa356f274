// Randomness. A draw is a measure with no input: it binds its dimension to a new random number each time that it runs.
// Like any measure it is never folded or merged, and never moves into or out of a loop.
#pragma once

#include "graph/formula.h"

namespace tenfold {

MeasuredDim draw(std::string name);
/// The node for a dimension that already exists.
Tensor draw(const Expr& symbol);

inline bool is_draw(const Node& node) { return node.as<Measure>() != nullptr && node.inputs.empty(); }

}  // namespace tenfold
