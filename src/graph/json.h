// Graphs as JSON, in the format of docs/graph-json.md.
#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace tenfold {

/// The newest version of the format, which is the one written.
inline constexpr int graph_format_version = 1;

std::string to_json(const Graph& graph);

/// Library operators are looked up by name, so a user's must be defined first. Malformed text is an InvalidModel
/// error; a newer version and an unknown operator are Unsupported.
Graph graph_from_json(std::string_view text);

}  // namespace tenfold
