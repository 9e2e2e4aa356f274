// tenfold check: compiled code against the interpreter.
#include "driver/check.h"

#include "cli/models.h"
#include "driver/read_graph.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold::cli {
namespace {

/// The inputs as the graph sees them: a model that returns its own inputs checks them, and makes them dense.
Feed feed_for(const Graph& graph, const Options& options) {
  const auto names = mapped(graph.inputs, [](const Tensor& input) { return input.name(); });
  if (names.empty()) return {};
  const Model echo = compile(Graph(graph.inputs, graph.inputs, names));
  const std::vector<OwnedInput> inputs = complete_inputs(echo, options);
  const std::vector<Model::Output> arrays = echo.run(views_of(inputs));
  Feed feed;
  for (size_t i = 0; i < names.size(); ++i) feed[names[i]] = host_array(arrays[i]);
  return feed;
}

}  // namespace

void check_command(const Options& options) {
  const Graph graph = read_graph(options.model, options.import);
  if (const auto difference = check(graph, feed_for(graph, options), options.compile, options.tolerance)) {
    fail<Error>("the first result that differs from the interpreter's is {}", difference->description);
  }
  fmt::print("the compiled outputs agree with the interpreter's\n");
}

}  // namespace tenfold::cli
