// Graphs as pictures, in Graphviz's DOT language.
#pragma once

#include <string>

#include "graph/graph.h"

namespace tenfold {

/// A box for each node, coloured by fusion class, and an arrow for each tensor that it reads.
std::string to_dot(const Graph& graph);

}  // namespace tenfold
