// Turns an ONNX model into a graph of library nodes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tenfold {

struct ImportOptions {
  std::map<std::string, int64_t> dims;  ///< Named dimensions to fix. An unknown name is an error.
  std::vector<std::string> outputs;     ///< Named values to return after the model's own outputs.
};

/// Weights stay in the mapped file. External data must lie in the model's folder.
Graph import_onnx(const std::string& path, const ImportOptions& options = {});
/// A model in memory, which the graph keeps alive. It can have no external data.
Graph import_onnx(Bytes data, size_t size, const ImportOptions& options = {});

/// The operators that keep the model at `path` from importing, each once and sorted, as "Type" or "domain::Type".
std::vector<std::string> unsupported_operators(const std::string& path);

/// The types in ONNX's default domain that can be imported, sorted.
std::vector<std::string> supported_operators();

}  // namespace tenfold
