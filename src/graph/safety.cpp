// Proofs about reads take three things for granted, which this file sees to: each dimension has one value, indices
// don't overflow, and a body's tensors have the shapes that its node gives them.
#include "graph/safety.h"

#include <unordered_set>

#include "expr/magnitude.h"
#include "expr/print.h"
#include "graph/contents.h"
#include "graph/control.h"
#include "graph/operator.h"
#include "graph/reads.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// The dimensions that have their values at some point of a graph.
class Dimensions {
 public:
  explicit Dimensions(const Tensors& inputs) : inputs_(inputs) {
    for (const Tensor& input : inputs) bound_.insert(input.shape().begin(), input.shape().end());
  }

  void bind(const Expr& symbol) {
    if (symbol->estimate == 0) fail("the size {} changes as the model runs, and so must be a dimension", symbol);
    if (!bound_.insert(symbol).second) fail("the dimension '{}' is given a second value", symbol);
  }

  void require_bound(const Exprs& roots, std::string_view user) const {
    for (const Expr& var : find_all(roots, Op::Var)) {
      if (var->estimate > 0 && !bound_.contains(var))
        throw InvalidModel(why_unbound(fmt::format("'{}'", user), var, inputs_));
    }
  }

 private:
  const Tensors& inputs_;
  std::unordered_set<Expr> bound_;
};

Exprs sizes_of(const Node& node) {
  Exprs sizes;
  for (const Result& result : node.results) sizes = joined(std::move(sizes), result.shape);
  if (const auto* scatter = node.as<Scatter>()) sizes = joined(std::move(sizes), extents_of(scatter->axes));
  if (!is_fixed(sizes))
    fail("the sizes of '{}' must be made of integers and dimensions, but are {}", node.results[0].name,
         to_string(sizes));
  return sizes;
}

void require_no_overflow(const Exprs& roots) {
  Substitution known;
  for (const Expr& e : subexpressions(roots)) {
    if (e->is_index && (e.op() == Op::Add || e.op() == Op::Mul))
      require(magnitude(e, known) < 0x1.8p62, "a size or an index would be too large for 64 bits");
  }
}

/// Unlike `require`, it leaves a mismatch to fail only once the body runs, and after the body's own requirements.
void require_same(std::vector<Requirement>& requirements, const Expr& size, const Expr& expected) {
  if (!proven(eq(size, expected)))
    requirements.push_back({eq(size, expected), "a body has the size {} where its node has {}", {size, expected}});
}

Graph made_safe(const Graph& graph, Dimensions dimensions);

/// A body of `node`, which requires that its sizes are those of the node, wherever the node does not measure them.
Graph safe_body(const Node& node, Graph body, bool is_first, Dimensions dimensions) {
  const Control& control = *node.as<Control>();
  Rewriter taken(control.is_loop() ? Substitution() : Substitution{{control.selector, boolean(is_first)}});
  if (control.is_loop()) dimensions.bind(control.iteration);
  std::vector<Shape> given = mapped(node.inputs, [](const Tensor& input) { return input.shape(); });
  std::vector<Shape> expected = mapped(node.results, [&](const Result& result) {
    const bool is_stacked = control.is_loop() && std::cmp_greater_equal(result.position, control.states);
    return Shape(result.shape.begin() + (is_stacked ? 1 : 0), result.shape.end());
  });
  for (const auto& [symbol, result, axis] : bound_dimensions(node)) {
    expected[result][axis] = body.outputs[result].dim(axis);
    if (result < control.states) dimensions.bind(given[result][axis] = body.inputs[result].dim(axis));
  }

  const auto agree = [&](const Tensors& tensors, const std::vector<Shape>& shapes) {
    for (size_t t = 0; t < tensors.size(); ++t) {
      for (int d = 0; d < tensors[t].rank(); ++d)
        require_same(body.requirements, taken(tensors[t].dim(d)), taken(shapes[t][d]));
    }
  };
  agree(body.inputs, given);
  agree(body.outputs, expected);
  return made_safe(body, std::move(dimensions));
}

Tensors safe_control(const Node& node, const Tensors& inputs, Dimensions& dimensions) {
  const Control& control = *node.as<Control>();
  const std::string& name = node.results[0].name;
  const Expr& runs = control.completed.defined() ? control.completed : control.selector;
  dimensions.require_bound({control.selector}, name);
  std::vector<Requirement> requirements;
  for (const Tensor& result : node.outputs()) {
    const bool is_state = std::cmp_less(result.position(), control.states);
    for (int d = 0; d < result.rank(); ++d) {
      const Expr& size = result.dim(d);
      if (control.is_loop() && !is_state && d == 0) {
        if (size != runs) fail("'{}' must stack {} slices, not {}", name, runs, size);
      } else if (!contains(control.measured, size)) {
        dimensions.require_bound({size}, name);
        if (is_state) require_same(requirements, inputs[result.position()].dim(d), size);
      }
    }
  }
  if (control.is_loop()) require(control.selector >= 0, "a loop cannot run {} times", {control.selector});

  bool is_first = true;
  Control safe = with_bodies(
      control, [&](const Graph& body) { return safe_body(node, body, std::exchange(is_first, false), dimensions); });
  if (control.completed.defined()) dimensions.bind(control.completed);
  for (const BoundDimension& measured : bound_dimensions(node)) dimensions.bind(measured.symbol);
  return make_node(std::move(safe), inputs, {node.results.begin(), node.results.end()}, std::move(requirements));
}

Graph made_safe(const Graph& graph, Dimensions dimensions) {
  return transform(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    const Exprs sizes = sizes_of(node);
    const Exprs used = joined(filtered(expressions_of(node.kind), std::mem_fn(&Expr::defined)), sizes);
    require_no_overflow(used);
    if (node.as<Control>()) return safe_control(node, inputs, dimensions);
    for (const Expr& symbol : measured_by(node)) dimensions.bind(symbol);
    dimensions.require_bound(used, node.results[0].name);

    if (node.pin || !(node.as<Compute>() || node.as<Scatter>() || node.as<Extern>())) return {};
    const Tensor rebuilt = rebuild(node, inputs)[0];
    if (!node.as<Extern>()) return with_checked_reads(rebuilt.node());
    restate({.requirements = node.requirements});  // They are tested first, since they may explain the others.
    return make_node(safe_program(rebuilt.node()), inputs, {node.results.begin(), node.results.end()});
  });
}

}  // namespace

Graph made_safe(const Graph& graph) {
  const TrustedScope distrusted(false);
  return made_safe(graph, Dimensions(graph.inputs));
}

std::string why_unbound(std::string_view user, const Expr& symbol, const Tensors& inputs) {
  const bool is_within_input = std::ranges::any_of(
      inputs, [&](const Tensor& input) { return contains(find_all(input.shape(), Op::Var), symbol); });
  return fmt::format("{} uses the dimension '{}', which {}", user, symbol,
                     is_within_input ? "is not by itself a dimension of any input"
                                     : "no input has and no earlier node measures. If it is the size of a tensor that "
                                       "depends on data, such as x[x > 0], the graph must compute that tensor: make it "
                                       "an output too");
}

}  // namespace tenfold
