// Reading a model from a file of any supported kind, which is told by its contents and not by its name.
#pragma once

#include <string>

#include "graph/graph.h"
#include "onnx/import.h"

namespace tenfold {

enum class FileKind : uint8_t { Onnx, GraphJson, Artifact };

/// What is neither an artifact nor JSON counts as ONNX, which has no mark of its own.
FileKind kind_of_file(const std::string& path);

/// From ONNX or a graph's JSON. An artifact is refused: it no longer holds its graph.
Graph read_graph(const std::string& path, const ImportOptions& options = {});

/// Applies to a finished graph what the importer would have.
Graph with_options(const Graph& graph, const ImportOptions& options);

/// Adds the tensors of these names to the outputs. Each name must belong to exactly one.
Graph with_outputs(Graph graph, const std::vector<std::string>& names);

}  // namespace tenfold
