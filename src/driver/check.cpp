// Bisects over prefixes of the graph. Making every node an output would undo fusion, and hide the faults in that.
#include "driver/check.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "expr/print.h"
#include "graph/contents.h"
#include "runtime/random_bits.h"
#include "support/lists.h"

namespace tenfold {
namespace {

double usual_tolerance(DType dtype) { return is_half(dtype) ? 3e-2 : dtype == DType::Float32 ? 1e-4 : 1e-10; }

Ints index_of(int64_t position, Ints shape) {
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent)
    position /= std::exchange(*extent, position % *extent);
  return shape;
}

std::optional<std::string> compare(const HostArray& actual, const HostArray& expected,
                                   std::optional<double> tolerance) {
  if (actual.shape != expected.shape) return fmt::format("its shape is {}, not {}", actual.shape, expected.shape);
  const int64_t size = expected.size();
  double largest = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (const double x = std::abs(expected.at(i).real); std::isfinite(x)) largest = std::max(largest, x);
  }
  const double allowed = largest * tolerance.value_or(usual_tolerance(expected.dtype));
  int64_t count = 0, first = 0;
  for (int64_t i = 0; i < size; ++i) {
    const Scalar a = actual.at(i), b = expected.at(i);
    const bool is_close =
        a.real == b.real || std::abs(a.real - b.real) <= allowed || (std::isnan(a.real) && std::isnan(b.real));
    if ((!is_close || a.integer != b.integer) && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; at {} it is {}, not {}", count, size, index_of(first, expected.shape),
                     constant(actual.at(first)), constant(expected.at(first)));
}

/// What the first `count` nodes hand to the others and to the caller.
Tensors live_after(const Graph& graph, const std::vector<const Node*>& nodes, size_t count) {
  std::unordered_set<Tensor> needed(graph.outputs.begin(), graph.outputs.end());
  for (const Node* node : std::span(nodes).subspan(count)) needed.insert(node->inputs.begin(), node->inputs.end());
  Tensors live;
  for (const Node* node : std::span(nodes).first(count)) {
    if (node->as<Placeholder>() || node->as<Constant>() || node->as<Measure>()) continue;
    live = joined(std::move(live), filtered(node->outputs(), [&](const Tensor& t) { return needed.contains(t); }));
  }
  return live;
}

}  // namespace

std::vector<HostArray> run(const Model& model, const Feed& feed) {
  const auto inputs = mapped(feed, [](const auto& entry) {
    const auto& [name, array] = entry;
    return Model::Input{name, array.data.get(), static_cast<tenfold_dtype>(array.dtype), array.shape};
  });
  return mapped(model.run(inputs), host_array);
}

HostArray host_array(const Model::Output& output) {
  return {static_cast<DType>(output.dtype), output.shape, std::static_pointer_cast<const std::byte>(output.data)};
}

std::optional<Difference> check(const Graph& graph, const Feed& feed, const CompileOptions& options,
                                std::optional<double> tolerance) {
  if (options.schedule != nullptr)
    fail("cannot check with a schedule, which is for one whole graph; check its `pinned_graph`");
  const runtime::FixedRandomBits same_draws;
  std::unordered_map<Tensor, HostArray> expected;
  interpret(graph, feed, [&](const Node& node, const std::vector<HostArray>& results) {
    for (size_t i = 0; i < results.size(); ++i) expected[node.output(i)] = results[i];
  });

  const std::vector<const Node*> nodes = graph.nodes();
  const auto try_prefix = [&](size_t count) -> std::optional<Difference> {
    const Tensors live = live_after(graph, nodes, count);
    if (live.empty()) return std::nullopt;
    const auto in_prefix = [&](const Tensor& t) { return contains(std::span(nodes).first(count), &t.node()); };
    const Graph prefix(graph.inputs, live, {}, {}, filtered(graph.measures, in_prefix));
    const std::vector<HostArray> actual = run(compile(prefix, options), feed);
    for (size_t i = 0; i < live.size(); ++i) {
      const auto problem = compare(actual[i], expected.at(live[i]), tolerance);
      if (!problem) continue;
      const Node& node = live[i].node();
      const std::string source = node.source.empty() ? "" : fmt::format(" from {}", node.source);
      return Difference{&node, fmt::format("'{}' ({}){}: {}", live[i].name(), op_name(node), source, *problem)};
    }
    return std::nullopt;
  };

  std::optional<Difference> found = try_prefix(nodes.size());
  for (size_t right = 0, wrong = nodes.size(); found && right + 1 < wrong;) {
    const size_t middle = std::midpoint(right, wrong);
    const std::optional<Difference> difference = try_prefix(middle);
    (difference ? wrong : right) = middle;
    if (difference) found = difference;
  }
  return found;
}

}  // namespace tenfold
