// Changing the float type that a graph, or a part of it, computes in.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace tenfold {

/// With every float input, constant and operation in the float type `dtype`. Given `nodes`, only those change: casts
/// are put around them, and the types of the graph's inputs and outputs stay.
Graph astype(const Graph& graph, DType dtype, const std::optional<std::vector<const Node*>>& nodes = std::nullopt);

}  // namespace tenfold
