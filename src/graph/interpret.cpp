#include "graph/interpret.h"

#include <fmt/ranges.h>

#include <unordered_map>
#include <utility>

#include "expr/print.h"
#include "expr/walk.h"
#include "graph/contents.h"
#include "graph/execute.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

using Arrays = std::vector<HostArray>;
using Values = std::unordered_map<Tensor, HostArray>;

class Interpreter {
 public:
  /// Also gives the dimensions their sizes.
  Values bind_inputs(const Tensors& inputs, const Feed& feed) {
    const auto names = mapped(inputs, [](const Tensor& input) { return input.name(); });
    for (const auto& [name, array] : feed) {
      if (contains(names, name)) continue;
      fail<InvalidInput>("the model has no input '{}'; its inputs are: {}", name, fmt::join(names, ", "));
    }
    Values values;
    for (const Tensor& input : inputs) bind_dimensions(input, values[input] = value_of(input, feed));
    for (const Tensor& input : inputs) check_shape(input, values[input]);
    return values;
  }

  /// Tests each as soon as its dimensions have sizes.
  void require(const std::vector<Requirement>& requirements) {
    for (const Requirement& requirement : requirements) {
      if (const Expr unknown = first_unbound(joined(requirement.details, {requirement.condition})); unknown.defined()) {
        waiting_[unknown].push_back(requirement);
      } else if (!integers({requirement.condition})[0]) {
        fail_with_details(requirement.message, integers(requirement.details));
      }
    }
  }

  /// Runs `nodes`, given the `values` of all else that they read. Keeps each result only until its last use.
  Arrays run(const std::vector<const Node*>& nodes, Values values, const Tensors& outputs,
             const NodeObserver& observer) {
    std::unordered_map<Tensor, const Node*> last_reader;
    for (const Node* node : nodes) {
      for (const Tensor& input : node->inputs) last_reader[input] = node;
    }
    for (const Tensor& output : outputs) last_reader[output] = nullptr;

    for (const Node* node : nodes) {
      const Arrays results = run(*node, values);
      if (observer) observer(*node, results);
      for (size_t i = 0; i < results.size(); ++i) values[node->output(i)] = results[i];
      for (const Tensor& input : node->inputs) {
        if (last_reader[input] == node) values.erase(input);
      }
    }
    return mapped(outputs, [&](const Tensor& output) { return values.at(output); });
  }

 private:
  static HostArray value_of(const Tensor& input, const Feed& feed) {
    if (const auto given = feed.find(input.name()); given != feed.end()) return given->second;
    const Tensor& fallback = input.node().as<Placeholder>()->fallback;
    if (!fallback.defined()) fail<InvalidInput>("input '{}' is missing", input.name());
    return HostArray::of_constant(fallback);
  }

  void bind_dimensions(const Tensor& input, const HostArray& array) {
    if (array.dtype != input.dtype()) {
      fail<InvalidInput>("input '{}' must be {}, not {}", input.name(), input.dtype(), array.dtype);
    }
    if (array.shape.size() != input.shape().size()) {
      fail<InvalidInput>("input '{}' must have the shape {}, not {}", input.name(), to_string(input.shape()),
                         array.shape);
    }
    for (int d = 0; d < input.rank(); ++d) {
      if (input.dim(d).op() == Op::Var) sizes_.try_emplace(input.dim(d), array.shape[d]);
    }
  }

  void check_shape(const Tensor& input, const HostArray& array) const {
    const Ints expected = integers(input.shape());
    if (array.shape == expected) return;
    const std::string declared = to_string(input.shape()), here = fmt::format("{}", expected);
    fail<InvalidInput>("input '{}' must have the shape {}{}, not {}", input.name(), declared,
                       declared == here ? "" : " = " + here, array.shape);
  }

  Expr first_unbound(const Exprs& roots) const {
    for (const Expr& symbol : find_all(roots, Op::Var)) {
      if (!sizes_.contains(symbol)) return symbol;
    }
    return {};
  }

  Scalar size_of(const Expr& symbol) const {
    const auto found = sizes_.find(symbol);
    if (found == sizes_.end()) fail("'{}' has no value: it is not a dimension of any input", symbol);
    return {DType::Int64, found->second};
  }

  Ints integers(const Exprs& list) const {
    Evaluator evaluator({[&](const Expr& symbol) { return size_of(symbol); }});
    return evaluator.integers(evaluator.add(list));
  }

  Arrays zeros_like(const Node& node) const {
    return mapped(node.results, [&](const Result& r) { return HostArray::zeros(r.dtype, integers(r.shape)); });
  }

  Arrays run(const Node& node, const Values& values) {
    require(node.requirements);
    const auto primitive = [&](const auto& kind) {
      Arrays results = zeros_like(node);
      const auto size = [&](const Expr& symbol) { return size_of(symbol); };
      execute(kind, {size, [&](const ArrayRef& array) { return &values.at(Tensor(array)); }}, results);
      return results;
    };
    return match(
        node.kind, [&](const Placeholder&) { return Arrays{values.at(node.output())}; },
        [&](const Constant&) { return Arrays{HostArray::of_constant(node.output())}; },
        [&](const Compute& kind) { return primitive(kind); }, [&](const Scatter& kind) { return primitive(kind); },
        [&](const Extern& kind) { return primitive(kind); },
        [&](const Measure& measure) {
          const int64_t size = values.at(node.inputs[0]).at(0).integer;
          if (size < 0) fail<InvalidInput>("the size '{}' cannot be {}", measure.symbol, size);
          sizes_[measure.symbol] = size;
          require(std::exchange(waiting_[measure.symbol], {}));
          return zeros_like(node);
        },
        [&](const Call& call) {
          Values arguments;
          for (const Tensor& input : node.inputs) {
            if (input.defined()) arguments[input] = values.at(input);
          }
          return run(parts_of(node), std::move(arguments), call.definition, {});
        });
  }

  std::unordered_map<Expr, int64_t> sizes_;
  std::unordered_map<Expr, std::vector<Requirement>> waiting_;  ///< By a dimension that is yet to be measured.
};

}  // namespace

std::vector<HostArray> interpret(const Graph& graph, const Feed& feed, const NodeObserver& observer) {
  Interpreter interpreter;
  Values inputs = interpreter.bind_inputs(graph.inputs, feed);
  interpreter.require(graph.requirements);
  return interpreter.run(graph.nodes(), std::move(inputs), graph.outputs, observer);
}

}  // namespace tenfold
