// Changing every expression of a graph.
#pragma once

#include "graph/graph.h"

namespace tenfold {

/// The graph with `rewrite` of each dimension in its place. Refuses one whose requirements are then known to fail.
Graph rewritten(const Graph& graph, const std::function<Expr(const Expr&)>& rewrite);

}  // namespace tenfold
