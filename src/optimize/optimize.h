// Rewrites of a graph of library nodes, run before expansion.
#pragma once

#include "graph/graph.h"

namespace tenfold {

/// A graph with the same inputs, outputs and meaning that is cheaper to run. Folding leaves ordinary arithmetic on
/// constants behind, which the driver evaluates.
Graph optimize(const Graph& graph);

}  // namespace tenfold
