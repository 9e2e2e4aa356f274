// Making a graph safe to compile, whoever wrote it. Formulas and loop programs that were read from JSON, or written out
// in C++, have not been through the checks that `compute` and the loop builder make, and its shapes may be lies.
#pragma once

#include "graph/graph.h"

namespace tenfold {

/// The graph with the requirements and checks that keep all its reads and writes in bounds, in bodies too. Refuses a
/// dimension that has no value where it is used, or that gets a second one.
Graph made_safe(const Graph& graph);

/// The same for the loop program of one node. It states requirements, and so needs a `RequirementScope`.
Extern safe_program(const Node& node);

/// Why `user` cannot use a dimension that nothing binds, in a graph with `inputs`.
std::string why_unbound(std::string_view user, const Expr& symbol, const Tensors& inputs);

}  // namespace tenfold
