// Letting the runtime undo a step that fails after it has overwritten rows of a KV cache.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "runtime/signature.h"

namespace tenfold {

/// For a graph from `keep_cache`. Each scatter that takes its rows from data reads them from a new output of
/// `announced_row`s. So an earlier kernel writes that, and the runtime has time to save those rows.
Graph with_announced_rows(const Graph& graph, const std::vector<CacheSpec>& cache);

}  // namespace tenfold
