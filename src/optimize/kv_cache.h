// Turns a decoder's pasts and presents into buffers that stay where they are from one call to the next.
#pragma once

#include "graph/graph.h"
#include "runtime/signature.h"

namespace tenfold {

/// Finds each output that is an input with rows appended or overwritten, takes both out of `graph`, and says what they
/// were. Refuses a graph that has none.
///
/// The graph gains inputs and outputs after its own: a buffer for each pair, and then an empty tensor whose first
/// dimension is the number of rows in use. An output buffer is a chain of scatters on a copy of the input buffer, which
/// is longer only if it must be. A caller that gives both the same memory can do without that copy.
std::vector<CacheSpec> keep_cache(Graph& graph);

}  // namespace tenfold
