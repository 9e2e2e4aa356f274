// The oracle: evaluates a graph's formulas directly, with no rewriting, scheduling or code generation.
//
// A library node means its default expansion. Every load is checked against its bounds, only the chosen side of a
// select is evaluated, and float sums accumulate in float64.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/host_array.h"

namespace tenfold {

/// The values of inputs, by name. An input that has a default may be left out.
using Feed = std::map<std::string, HostArray>;

/// Sees the results of each of `graph.nodes()`, in that order.
using NodeObserver = std::function<void(const Node& node, const std::vector<HostArray>& results)>;

/// The graph's outputs, in order; they may share memory with inputs and constants. An input that doesn't fit, a
/// requirement or check that fails, and an access out of bounds are InvalidInput errors.
std::vector<HostArray> interpret(const Graph& graph, const Feed& feed, const NodeObserver& observer = {});

}  // namespace tenfold
