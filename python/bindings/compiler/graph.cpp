// Graphs and nodes, and making a graph from each kind of model that users hold. tenfold/graph.py wraps them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/compiler/caller.h"
#include "bindings/compiler/module.h"
#include "bindings/gil.h"
#include "driver/gpu.h"
#include "driver/read_graph.h"
#include "graph/contents.h"
#include "graph/cost.h"
#include "graph/dot.h"
#include "graph/json.h"
#include "graph/print.h"
#include "graph/retype.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Dims = std::map<std::string, int64_t>;

Graph from_bytes(const nb::bytes& bytes, const ImportOptions& options) {
  // The graph gets its own copy, because it may die on a thread without the GIL.
  const auto copy = std::make_shared<const std::string>(bytes.c_str(), bytes.size());
  const Unlocked unlocked;
  return import_onnx({copy, reinterpret_cast<const std::byte*>(copy->data())}, copy->size(), options);
}

Graph to_graph(nb::handle source, const std::optional<Dims>& dims,
               const std::optional<std::vector<std::string>>& outputs, nb::handle call) {
  const std::unique_ptr<Caller> caller = caller_from(call);
  const ImportOptions options{dims.value_or(Dims()), outputs.value_or(std::vector<std::string>()), caller.get()};
  if (nb::isinstance<Graph>(source)) return with_options(nb::cast<const Graph&>(source), options);
  if (nb::isinstance<nb::bytes>(source)) return from_bytes(nb::borrow<nb::bytes>(source), options);
  if (nb::hasattr(source, "SerializeToString")) {
    return from_bytes(nb::cast<nb::bytes>(source.attr("SerializeToString")()), options);
  }
  if (nb::isinstance<ModelFile>(source)) {
    const auto& file = nb::cast<const ModelFile&>(source);
    const Unlocked unlocked;
    return file.graph(options);
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) {
    fail("a model must be a path, bytes, an onnx.ModelProto or a Graph, not {}", nb::inst_name(source).c_str());
  }
  const Unlocked unlocked;
  return read_graph(path, options);
}

/// The inputs whose elements a node reads, or those of which its result is an updated copy.
Tensors touched_inputs(const Node& node, bool updated) {
  const std::vector<const Node*> parts = node.as<Call>() ? parts_of(node) : std::vector{&node};
  return filtered(node.inputs, [&](const Tensor& input) {
    const auto touches = [&](const Node* part) {
      if (updated)
        return part->as<Scatter>() ? part->as<Scatter>()->data == input
                                   : part != &node && contains(touched_inputs(*part, true), input);
      return contains(part == &node ? node.inputs : touched_inputs(*part, false), input);
    };
    const bool is_result = node.as<Call>() && contains(node.as<Call>()->definition, input);
    return input.defined() && !input.node().as<Measure>() &&
           ((is_result && !updated) || std::ranges::any_of(parts, touches));
  });
}

/// Keeps its node alive.
struct NodeRef {
  std::shared_ptr<const Node> node;
};

NodeRef ref_to(const Node* node) { return {node->shared_from_this()}; }

void bind_node(nb::module_& module) {
  using Self = const NodeRef&;
  nb::class_<NodeRef>(module, "Node")
      .def_static("of", [](const Tensor& tensor) { return ref_to(&tensor.node()); })
      .def("op", [](Self self) { return op_name(*self.node); })
      .def("attributes",
           [](Self self) { return self.node->as<Call>() ? self.node->as<Call>()->attributes : Attributes(); })
      .def("inputs", [](Self self) { return self.node->inputs; })
      .def("touched_inputs", [](Self self, bool updated) { return touched_inputs(*self.node, updated); })
      .def("outputs", [](Self self) { return self.node->outputs(); })
      .def("fusion_class", [](Self self) { return name_of(fusion_class(*self.node)); })
      .def("flops", [](Self self) { return flops(*self.node); })
      .def("bytes_moved", [](Self self) { return bytes_moved(*self.node); })
      .def("source", [](Self self) { return self.node->source; });
}

Graph expand_for(const Graph& graph, const std::string& target, const std::map<std::string, std::string>& chosen,
                 const NodeRef* only) {
  const Node* node = only != nullptr ? only->node.get() : nullptr;
  if (node != nullptr && !contains(graph.nodes(), node)) fail("cannot expand a node that is not in the graph");
  if (node != nullptr && !node->as<Call>()) fail("cannot expand '{}': it is not a library node", node->results[0].name);
  return expand(graph, resolve_target(target), {chosen, node});
}

Graph retype(const Graph& graph, DType dtype, const std::optional<std::vector<NodeRef>>& nodes) {
  if (!nodes) return astype(graph, dtype);
  return astype(graph, dtype, mapped(*nodes, [](const NodeRef& ref) { return ref.node.get(); }));
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_node(module);
  nb::class_<ModelFile>(module, "ModelFile")
      .def(nb::init<std::filesystem::path>(), nb::call_guard<Unlocked>(),
           nb::sig("def __init__(self, path: tenfold.types.Path, /) -> None"))
      .def("read_external_data", &ModelFile::read_external_data, nb::call_guard<Unlocked>());
  nb::class_<Graph>(module, "Graph")
      // Any node that measures runs first, since a formula may use its dimensions without reading its results.
      .def("__init__",
           [](Graph* self, const Tensors& inputs, const Tensors& outputs, const std::vector<std::string>& names,
              const Tensors& measured) { new (self) Graph(inputs, outputs, names, {}, joined(measured, outputs)); })
      .def_static("read", to_graph, "source"_a.none(), "dims"_a.none(), "outputs"_a.none(), "call"_a = nb::none())
      .def_static("from_json", graph_from_json)
      .def_ro("inputs", &Graph::inputs)
      .def_ro("outputs", &Graph::outputs)
      .def_ro("output_names", &Graph::output_names)
      .def("nodes", [](const Graph& self) { return mapped(self.nodes(), ref_to); })
      .def("symbols", &Graph::symbols)
      .def("substitute", &Graph::substitute)
      .def("expand", expand_for, "target"_a, "chosen"_a, "only"_a.none())
      .def("astype", retype, "dtype"_a, "nodes"_a.none())
      .def("flops", [](const Graph& self) { return flops(self); })
      .def("bytes_moved", [](const Graph& self) { return bytes_moved(self); })
      .def("to_json", [](const Graph& self) { return to_json(self); })
      .def("to_dot", [](const Graph& self) { return to_dot(self); })
      .def("__str__", [](const Graph& self) { return to_string(self); });
}

}  // namespace tenfold::python
