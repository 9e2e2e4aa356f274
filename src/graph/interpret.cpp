#include "graph/interpret.h"

#include <fmt/ranges.h>

#include <unordered_map>
#include <utility>

#include "expr/print.h"
#include "expr/walk.h"
#include "graph/contents.h"
#include "graph/control.h"
#include "graph/draw.h"
#include "graph/execute.h"
#include "graph/safety.h"
#include "runtime/float_mode.h"
#include "runtime/random_bits.h"
#include "runtime/stop.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

using Arrays = std::vector<HostArray>;
using Sizes = std::unordered_map<Expr, int64_t>;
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
    inputs_ = inputs;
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
    if (found == sizes_.end()) throw InvalidModel(why_unbound("the graph", symbol, inputs_));
    return {DType::Int64, found->second};
  }

  Ints integers(const Exprs& list) const {
    Evaluator evaluator({[&](const Expr& symbol) { return size_of(symbol); }});
    return evaluator.integers(evaluator.add(list));
  }

  Arrays zeros_like(const Node& node) const {
    return mapped(node.results, [&](const Result& r) { return HostArray::zeros(r.dtype, integers(r.shape)); });
  }

  void bind(const Expr& symbol, int64_t size) {
    sizes_[symbol] = size;
    require(std::exchange(waiting_[symbol], {}));
  }

  /// `sizes` has the dimensions that are the body's own.
  Arrays run_body(const Graph& body, const Arrays& inputs, Sizes sizes) const {
    Interpreter inner;
    inner.sizes_ = std::move(sizes);
    inner.sizes_.insert(sizes_.begin(), sizes_.end());
    Values values;
    for (size_t i = 0; i < body.inputs.size(); ++i) values[body.inputs[i]] = inputs[i];
    inner.require(body.requirements);
    return inner.run(body.nodes(), std::move(values), body.outputs, {});
  }

  Arrays run_loop(const Node& node, Arrays inputs) {
    const Control& loop = *node.as<Control>();
    const Graph& body = *loop.bodies[0];
    const std::vector<BoundDimension> dimensions = bound_dimensions(node);
    const auto goes_on = [&] { return !loop.completed.defined() || inputs[0].at(0).integer != 0; };
    std::vector<Arrays> slices;  // Of each iteration, at the positions of their results.
    for (const int64_t most = integers({loop.selector})[0]; std::ssize(slices) < most && goes_on();) {
      runtime::poll_stop_check();
      Sizes own = {{loop.iteration, std::ssize(slices)}};
      for (const auto& [symbol, result, axis] : dimensions) {
        if (result < loop.states) own[body.inputs[result].dim(axis)] = inputs[result].shape[axis];
      }
      Arrays& outputs = slices.emplace_back(run_body(body, inputs, std::move(own)));
      for (size_t s = 0; s < loop.states; ++s) inputs[s] = std::exchange(outputs[s], {});
      for (const auto& [symbol, result, axis] : dimensions) {
        if (result >= loop.states && outputs[result].shape[axis] != slices[0][result].shape[axis])
          fail_with_details(uneven_slices, {slices[0][result].shape[axis], outputs[result].shape[axis]});
      }
    }

    if (loop.completed.defined()) bind(loop.completed, std::ssize(slices));
    for (const auto& [symbol, result, axis] : dimensions)
      bind(symbol, result < loop.states ? inputs[result].shape[axis]
                   : slices.empty()     ? 0
                                        : slices[0][result].shape[axis]);
    Arrays results = zeros_like(node);
    std::copy_n(inputs.begin(), loop.states, results.begin());
    for (size_t r = loop.states; r < results.size(); ++r) {
      int64_t position = 0;
      for (const Arrays& outputs : slices) {
        for (int64_t i = 0, size = outputs[r].size(); i < size; ++i) results[r].set(position++, outputs[r].at(i));
      }
    }
    return results;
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
          const int64_t size = is_draw(node) ? runtime::random_bits() : values.at(node.inputs[0]).at(0).integer;
          if (size < 0) fail<InvalidInput>("the size '{}' cannot be {}", measure.symbol, size);
          bind(measure.symbol, size);
          return zeros_like(node);
        },
        [&](const Control& control) {
          Arrays inputs = mapped(node.inputs, [&](const Tensor& input) { return values.at(input); });
          if (control.is_loop()) return run_loop(node, std::move(inputs));
          Arrays results = run_body(*control.bodies[integers({control.selector})[0] ? 0 : 1], inputs, {});
          for (const auto& [symbol, result, axis] : bound_dimensions(node)) bind(symbol, results[result].shape[axis]);
          return results;
        },
        [&](const Call& call) {
          Values arguments;
          for (const Tensor& input : node.inputs) {
            if (input.defined()) arguments[input] = values.at(input);
          }
          return run(parts_of(node), std::move(arguments), call.definition, {});
        });
  }

  Tensors inputs_;
  Sizes sizes_;
  std::unordered_map<Expr, std::vector<Requirement>> waiting_;  ///< By a dimension that is yet to be measured.
};

}  // namespace

std::vector<HostArray> interpret(const Graph& graph, const Feed& feed, const NodeObserver& observer) {
  const runtime::DefaultFloatMode float_mode;
  Interpreter interpreter;
  Values inputs = interpreter.bind_inputs(graph.inputs, feed);
  interpreter.require(graph.requirements);
  return interpreter.run(graph.nodes(), std::move(inputs), graph.outputs, observer);
}

}  // namespace tenfold
