// The interpreter, on NumPy arrays.
#include "bindings/arrays.h"
#include "bindings/compiler/module.h"
#include "graph/interpret.h"
#include "runtime/inputs.h"

namespace tenfold::python {
namespace {

using namespace nb::literals;

HostArray dense_copy(const tenfold_input& input) {
  const HostArray array = HostArray::zeros(static_cast<DType>(input.dtype), {input.shape, input.shape + input.rank});
  runtime::copy_dense(input, array.dtype, const_cast<std::byte*>(array.data.get()));
  return array;
}

/// A copy, since a result may share its memory with the graph's constants.
nb::object numpy_copy(const HostArray& array) {
  void* data = const_cast<std::byte*>(array.data.get());
  return numpy_array(static_cast<tenfold_dtype>(array.dtype), array.shape, data, nb::none()).attr("copy")();
}

nb::dict interpret_arrays(const Graph& graph, nb::handle given) {
  Arguments arguments;
  arguments.add_all(given);
  const std::vector<HostArray> arrays = [&] {
    const nb::gil_scoped_release unlocked;
    Feed feed;
    for (const tenfold_input& input : arguments.inputs()) feed.emplace(input.name, dense_copy(input));
    return interpret(graph, feed);
  }();

  nb::dict results;
  for (size_t i = 0; i < arrays.size(); ++i) results[graph.output_names[i].c_str()] = numpy_copy(arrays[i]);
  return results;
}

}  // namespace

void bind_interpreter(nb::module_& module) {
  module.def("interpret", interpret_arrays, "graph"_a, "feed"_a.none(),
             nb::sig("def interpret(graph: Graph, feed: tenfold.types.Feed) -> dict[str, tenfold.types.Array]"));
}

}  // namespace tenfold::python
