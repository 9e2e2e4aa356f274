// Graphs as JSON, in the format of docs/graph-json.md.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace tenfold {

/// The newest version of the format, which is the one written.
inline constexpr int graph_format_version = 1;

/// For text that only tells graphs apart, and can't be read back.
struct JsonSummary {
  using PinWriter = std::function<std::string(const Node&, const std::function<std::string(const Expr&)>& name)>;

  std::function<std::string(std::span<const std::byte>)> elements;  ///< Stands for those of a constant.
  PinWriter pin;                                                    ///< The hand schedule of a node that has one.
};

std::string to_json(const Graph& graph, const JsonSummary& summary = {});

/// Library operators are looked up by name, so a user's must be defined first. Malformed text is an InvalidModel
/// error; a newer version and an unknown operator are Unsupported.
Graph graph_from_json(std::string_view text);

}  // namespace tenfold
