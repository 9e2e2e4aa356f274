// tenfold.Graph, and making one from each kind of model that users hold.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/compiler/module.h"
#include "driver/read_graph.h"
#include "graph/dot.h"
#include "graph/json.h"
#include "graph/print.h"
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
  const nb::gil_scoped_release unlocked;
  return import_onnx({copy, reinterpret_cast<const std::byte*>(copy->data())}, copy->size(), options);
}

Graph to_graph(nb::handle source, const std::optional<Dims>& dims,
               const std::optional<std::vector<std::string>>& outputs) {
  const ImportOptions options{dims.value_or(Dims()), outputs.value_or(std::vector<std::string>())};
  if (nb::isinstance<Graph>(source)) return with_options(nb::cast<const Graph&>(source), options);
  if (nb::isinstance<nb::bytes>(source)) return from_bytes(nb::borrow<nb::bytes>(source), options);
  if (nb::hasattr(source, "SerializeToString")) {
    return from_bytes(nb::cast<nb::bytes>(source.attr("SerializeToString")()), options);
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) {
    fail("a model must be a path, bytes, an onnx.ModelProto or a Graph, not {}", nb::inst_name(source).c_str());
  }
  const nb::gil_scoped_release unlocked;
  return read_graph(path, options);
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", "A model before compilation. It is immutable.")
      .def_static("from_onnx", to_graph, "source"_a.none(), nb::kw_only(), "dims"_a = nb::none(),
                  "outputs"_a = nb::none(),
                  nb::sig("def from_onnx(source: tenfold.types.Onnx | Graph, *, "
                          "dims: collections.abc.Mapping[str, int] | None = None, "
                          "outputs: collections.abc.Sequence[str] | None = None) -> Graph"),
                  "Reads a model. `dims` fixes named dimensions, and `outputs` names more values to return.")
      .def_static("from_json", graph_from_json, "text"_a, "The inverse of `to_json`.")
      .def_prop_ro(
          "symbols", [](const Graph& self) { return mapped(self.symbols(), [](const Expr& e) { return e->text; }); },
          "The names of the dimensions that are not fixed.")
      .def(
          "substitute",
          [](const Graph& self, const nb::kwargs& dims) {
            Dims sizes;
            if (!nb::try_cast(dims, sizes)) fail("a dimension's size must be an int: got {}", nb::repr(dims).c_str());
            return self.substitute(sizes);
          },
          nb::sig("def substitute(self, **dims: int) -> Graph"), "A graph with these dimensions fixed.")
      .def(
          "to_json", [](const Graph& self) { return to_json(self); }, "The graph as JSON, weights included.")
      .def(
          "to_dot", [](const Graph& self) { return to_dot(self); }, "The graph in Graphviz's DOT language.")
      .def("__str__", [](const Graph& self) { return to_string(self); });
}

}  // namespace tenfold::python
