#include "driver/read_graph.h"

#include "graph/json.h"
#include "runtime/format.h"
#include "support/fail.h"
#include "support/lists.h"
#include "support/mapped_file.h"

namespace tenfold {
namespace {

FileKind kind_of(const MappedFile& file) {
  if (runtime::looks_like_artifact(file.bytes())) return FileKind::Artifact;
  constexpr std::string_view blanks_and_bom = " \t\r\n\xef\xbb\xbf";
  const size_t start = file.text().find_first_not_of(blanks_and_bom);
  return start != std::string_view::npos && file.text()[start] == '{' ? FileKind::GraphJson : FileKind::Onnx;
}

}  // namespace

FileKind kind_of_file(const std::string& path) { return kind_of(map_file(path)); }

Graph read_graph(const std::string& path, const ImportOptions& options) {
  const MappedFile file = map_file(path);
  const FileKind kind = kind_of(file);
  if (kind == FileKind::Artifact) fail("'{}' is already compiled: load or run it, or give its ONNX file", path);
  if (kind == FileKind::Onnx) return import_onnx(path, options);
  return with_options(in_context(fmt::format("'{}'", path), [&] { return graph_from_json(file.text()); }), options);
}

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
