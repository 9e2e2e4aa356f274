#include "driver/read_graph.h"

#include "graph/json.h"
#include "runtime/format.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {
namespace {

FileKind kind_of(const FileContents& file) {
  if (runtime::looks_like_artifact(file.bytes())) return FileKind::Artifact;
  constexpr std::string_view blanks_and_bom = " \t\r\n\xef\xbb\xbf";
  const size_t start = file.text().find_first_not_of(blanks_and_bom);
  return start != std::string_view::npos && file.text()[start] == '{' ? FileKind::GraphJson : FileKind::Onnx;
}

}  // namespace

FileKind kind_of_file(const std::string& path) {
  constexpr size_t enough = 4096;
  return kind_of(read_file(path, 0, enough));
}

ModelFile::ModelFile(const std::string& path)
    : name_(fmt::format("'{}'", onnx::printable(path))), contents_(read_file(path)), weights_(contents_.data, path) {
  if (kind_of(contents_) == FileKind::Artifact)
    fail("{} is already compiled: load or run it, or give its ONNX file", name_);
}

Graph ModelFile::graph(const ImportOptions& options) const {
  if (kind_of(contents_) == FileKind::Onnx) return import_onnx(onnx::read_model(text(), name_), weights_, options);
  return with_options(in_context(name_, [&] { return graph_from_json(text()); }), options);
}

void ModelFile::read_external_data() {
  if (kind_of(contents_) == FileKind::Onnx) weights_.read_external_data(onnx::read_model(text(), name_));
}

Graph read_graph(const std::string& path, const ImportOptions& options) { return ModelFile(path).graph(options); }

Graph with_options(const Graph& graph, const ImportOptions& options) {
  return with_outputs(graph, options.outputs).substitute(options.dims);
}

Graph with_outputs(Graph graph, const std::vector<std::string>& names) {
  if (names.empty()) return graph;
  std::map<std::string, Tensors> named;
  for (const Node* node : nodes_between({}, joined(graph.inputs, graph.outputs))) {
    for (const Tensor& tensor : node->outputs()) named[tensor.name()].push_back(tensor);
  }
  for (const std::string& name : names) {
    if (contains(graph.output_names, name)) continue;
    const Tensors& found = named[name];
    if (found.empty()) fail("no value is named '{}'; printing the graph shows the names", name);
    if (found.size() > 1)
      fail("{} values are named '{}'; give the one to return a name of its own", found.size(), name);
    graph.outputs.push_back(found[0]);
    graph.output_names.push_back(name);
  }
  return graph;
}

}  // namespace tenfold
