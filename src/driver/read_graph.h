// Reading a model from a file of any supported kind, which is told by its contents and not by its name.
#pragma once

#include <string>

#include "graph/graph.h"
#include "onnx/import.h"
#include "onnx/weights.h"
#include "support/read_file.h"

namespace tenfold {

enum class FileKind : uint8_t { Onnx, GraphJson, Artifact };

/// What is neither an artifact nor JSON counts as ONNX, which has no mark of its own.
FileKind kind_of_file(const std::string& path);

/// ONNX or a graph's JSON, as the file was when this was made. An artifact is refused: it no longer holds its graph.
class ModelFile {
 public:
  explicit ModelFile(const std::string& path);

  Graph graph(const ImportOptions& options) const;
  /// After this, `graph` reads no file.
  void read_external_data();

  std::string_view text() const { return contents_.text(); }
  /// Its path, for messages.
  const std::string& name() const { return name_; }

 private:
  std::string name_;
  FileContents contents_;
  onnx::Weights weights_;
};

/// The graph of a `ModelFile`.
Graph read_graph(const std::string& path, const ImportOptions& options = {});

/// Applies to a finished graph what the importer would have.
Graph with_options(const Graph& graph, const ImportOptions& options);

/// Adds the tensors of these names to the outputs. Each name must belong to exactly one.
Graph with_outputs(Graph graph, const std::vector<std::string>& names);

}  // namespace tenfold
