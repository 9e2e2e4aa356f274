// The interpreter, on NumPy arrays.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/arrays.h"
#include "bindings/compiler/caller.h"
#include "bindings/compiler/module.h"
#include "bindings/gil.h"
#include "driver/check.h"
#include "graph/interpret.h"

namespace tenfold::python {
namespace {

using namespace nb::literals;

/// A copy, since a result may share its memory with the graph's constants.
nb::object numpy_copy(const HostArray& array) {
  void* data = const_cast<std::byte*>(array.data.get());
  return numpy_array(static_cast<tenfold_dtype>(array.dtype), array.shape, data, nb::none()).attr("copy")();
}

std::optional<std::string> first_difference(const Graph& graph, nb::handle given, const CompileOptions& options,
                                            std::optional<double> tolerance) {
  const Feed feed = feed_from(graph.inputs, given);
  const Unlocked unlocked;
  const std::optional<Difference> difference = check(graph, feed, options, tolerance);
  return difference ? std::optional(difference->description) : std::nullopt;
}

nb::dict interpret_arrays(const Graph& graph, nb::handle given) {
  const std::vector<HostArray> arrays = [&, feed = feed_from(graph.inputs, given)] {
    const Unlocked unlocked;
    return interpret(graph, feed);
  }();

  nb::dict results;
  for (size_t i = 0; i < arrays.size(); ++i) results[graph.output_names[i].c_str()] = numpy_copy(arrays[i]);
  return results;
}

}  // namespace

void bind_interpreter(nb::module_& module) {
  module.def("check", first_difference, "graph"_a, "feed"_a.none(), "options"_a, "tolerance"_a.none());
  module.def("interpret", interpret_arrays, "graph"_a, "feed"_a.none(),
             nb::sig("def interpret(graph: Graph, feed: tenfold.types.Feed) -> dict[str, tenfold.types.Array]"));
}

}  // namespace tenfold::python
