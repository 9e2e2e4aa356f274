// Bisects over prefixes of the graph. Making every node an output would undo fusion, and hide the faults in that.
#include "driver/check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "expr/print.h"
#include "graph/contents.h"
#include "graph/formula.h"
#include "ops/shape.h"
#include "optimize/passes.h"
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

std::optional<std::string> compare(const HostArray& actual, const HostArray& expected, std::optional<double> tolerance,
                                   bool are_codes) {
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
    const bool is_equal = a.integer == b.integer || (are_codes && std::abs(a.integer - b.integer) == 1);
    if ((!is_close || !is_equal) && count++ == 0) first = i;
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

bool is_quantize(const Node& node) {
  return use_of(node, "quantize") != nullptr && is_integer(node.output().dtype()) &&
         size_of(node.output().dtype()) <= 2;
}

/// A rounding error may move a value that lies all but halfway between two codes to the other, and every later node
/// then differs.
enum class Codes {
  Exact,
  Near,   ///< The result of a quantize may be off by one.
  Given,  ///< So may that of every quantize, and its readers get the interpreter's.
};

class Prefixes {
 public:
  Prefixes(const Graph& graph, const Feed& feed, const CompileOptions& options, std::optional<double> tolerance)
      : graph_(graph), feed_(feed), options_(options), tolerance_(tolerance), nodes_(graph.nodes()) {
    interpret(graph, feed, [&](const Node& node, const std::vector<HostArray>& results) {
      for (size_t i = 0; i < results.size(); ++i) expected_[node.output(i)] = results[i];
    });
  }

  /// The first that the first `count` nodes hand on.
  std::optional<Difference> difference(size_t count, Codes codes) const {
    const std::span nodes = std::span(nodes_).first(count);
    Tensors live = live_after(graph_, nodes_, count), given;
    for (const Node* node : nodes) {
      if (codes == Codes::Given && is_quantize(*node)) given.push_back(node->output());
    }
    for (const Tensor& t : given) add_unique(live, t);
    if (live.empty()) return std::nullopt;

    const auto in_prefix = [&](const Tensor& t) { return contains(nodes, &t.node()); };
    const std::vector<HostArray> actual =
        results(Graph(graph_.inputs, live, {}, {}, filtered(graph_.measures, in_prefix)), given);
    for (size_t i = 0; i < live.size(); ++i) {
      const Node& node = live[i].node();
      const bool are_codes = codes != Codes::Exact && is_quantize(node);
      const auto problem = compare(actual[i], expected_.at(live[i]), tolerance_, are_codes);
      if (!problem) continue;
      const std::string source = node.source.empty() ? "" : fmt::format(" from {}", node.source);
      return Difference{&node, fmt::format("'{}' ({}){}: {}", live[i].name(), op_name(node), source, *problem)};
    }
    return std::nullopt;
  }

  /// The length of a prefix that is wrong where the one before is right, and its difference.
  std::pair<size_t, std::optional<Difference>> first_wrong(Codes codes) const {
    size_t wrong = nodes_.size();
    std::optional<Difference> found = difference(wrong, codes);
    for (size_t right = 0; found && right + 1 < wrong;) {
      const size_t middle = std::midpoint(right, wrong);
      const std::optional<Difference> earlier = difference(middle, codes);
      (earlier ? wrong : right) = middle;
      if (earlier) found = earlier;
    }
    return {wrong, found};
  }

 private:
  /// Compiled, with the readers of each of `given` fed what the interpreter made of it.
  std::vector<HostArray> results(Graph prefix, const Tensors& given) const {
    Feed feed = feed_;
    std::unordered_map<Tensor, Tensor> inputs;
    for (const Tensor& t : given) {
      const HostArray& array = expected_.at(t);
      const std::string name = fmt::format("check.codes{}", inputs.size());
      prefix.inputs.push_back(inputs[t] = placeholder({array.size()}, t.dtype(), name));
      feed[name] = {array.dtype, {array.size()}, array.data};
    }
    const auto with_given = [&](const Node& node, Tensors current) {
      for (size_t i = 0; i < current.size(); ++i) {
        if (inputs.contains(node.inputs[i])) current[i] = ops::reshape(inputs[node.inputs[i]], current[i].shape());
      }
      return rebuild(node, current);
    };
    return run(compile(transform(prefix, with_given), options_), feed);
  }

  const Graph& graph_;
  const Feed& feed_;
  const CompileOptions& options_;
  std::optional<double> tolerance_;
  std::vector<const Node*> nodes_;
  std::unordered_map<Tensor, HostArray> expected_;
};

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
  // A GPU may round these, and the interpreter does not.
  const auto may_round = [](const Node* node) { return use_of(*node, "half_factor") != nullptr; };
  if (!tolerance && describe_gpu(options.target) && std::ranges::any_of(graph.nodes(), may_round))
    tolerance = usual_tolerance(DType::Float16);
  const runtime::FixedRandomBits same_draws;
  const Prefixes prefixes(graph, feed, options, tolerance);
  const auto [count, found] = prefixes.first_wrong(Codes::Exact);
  const bool is_tie = found && is_quantize(*found->node) && !prefixes.difference(count, Codes::Near);
  return is_tie ? prefixes.first_wrong(Codes::Given).second : found;
}

}  // namespace tenfold
