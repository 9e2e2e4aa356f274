// Finding the node at which compiled code first gives a wrong answer.
#pragma once

#include <optional>
#include <string>

#include "driver/compile.h"
#include "graph/interpret.h"

namespace tenfold {

/// Calls a model on the interpreter's kind of arrays.
std::vector<HostArray> run(const Model& model, const Feed& feed);
HostArray host_array(const Model::Output& output);

struct Difference {
  const Node* node = nullptr;
  std::string description;  ///< One line: the node, and its first element that is wrong.
};

/// Nothing if the compiled outputs agree with the interpreter's. Otherwise the node that makes the graph go wrong when
/// it is added to those before it. Floats may differ by `tolerance` times the largest in their tensor; the default
/// depends on their type.
std::optional<Difference> check(const Graph& graph, const Feed& feed, const CompileOptions& options = {},
                                std::optional<double> tolerance = {});

}  // namespace tenfold
