#include "graph/graph.h"

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "expr/print.h"
#include "expr/walk.h"
#include "graph/contents.h"
#include "graph/control.h"
#include "graph/formula.h"
#include "graph/operator.h"
#include "graph/rewrite.h"
#include "runtime/float_mode.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

/// Rewrites the expressions of one node: loads move to the new inputs, and an axis whose extent changes is made anew.
class NodeRewriter {
 public:
  NodeRewriter(const Node& node, const Tensors& inputs, const std::function<Expr(const Expr&)>& rewrite)
      : rewrite_(rewrite), rewriter_([this](const Expr& e) { return rule(e); }) {
    for (size_t i = 0; i < inputs.size(); ++i) arrays_[node.inputs[i].array()] = inputs[i].array();
    // A part that simplifies to one of its rewritten loads meets the rule again.
    for (const Tensor& input : inputs) arrays_.try_emplace(input.array(), input.array());
  }

  Expr operator()(const Expr& e) { return rewriter_(e); }
  Exprs operator()(const Exprs& list) { return rewriter_(list); }
  ArrayRef operator()(const ArrayRef& array) {
    if (const auto known = arrays_.find(array); known != arrays_.end()) return known->second;
    const ArrayRef made = make_array(array->name, array->dtype, rewriter_(array->shape));
    return arrays_[array] = arrays_[made] = made;
  }

 private:
  Expr rule(const Expr& e) {
    if (e.op() == Op::Load) return load((*this)(e->array), e->args);
    if (e.op() != Op::Var) return e;
    if (!e.extent().defined()) return rewrite_ ? rewrite_(e) : e;
    const Expr extent = rewriter_(e.extent());
    return extent == e.extent() ? e : axis(extent, e->text);
  }

  const std::function<Expr(const Expr&)>& rewrite_;
  Rewriter rewriter_;
  std::unordered_map<ArrayRef, ArrayRef> arrays_;
};

/// Drops what is now proven, and refuses what is now known to be false.
template <class Rewrite>
std::vector<Requirement> restated(const std::vector<Requirement>& requirements, Rewrite& rewrite) {
  RequirementScope scope;
  for (const Requirement& r : requirements) require(rewrite(r.condition), r.message, rewrite(r.details));
  return std::move(scope.requirements);
}

}  // namespace

Graph rewritten(const Graph& graph, const std::function<Expr(const Expr&)>& rewrite) {
  Graph result =
      transform(graph, [&](const Node& node, const Tensors& inputs) { return rebuild(node, inputs, rewrite); });
  Rewriter each([&](const Expr& e) { return e.op() == Op::Var ? rewrite(e) : e; });
  result.requirements = restated(result.requirements, each);
  return result;
}

Graph::Graph(Tensors inputs_, Tensors outputs_, std::vector<std::string> names, std::vector<Requirement> requirements_,
             const Tensors& measures_)
    : inputs(std::move(inputs_)),
      outputs(std::move(outputs_)),
      output_names(std::move(names)),
      requirements(std::move(requirements_)) {
  if (output_names.empty()) {
    for (size_t i = 0; i < outputs.size(); ++i) output_names.push_back(fmt::format("output{}", i));
  }
  if (output_names.size() != outputs.size()) fail("{} names for {} outputs", output_names.size(), outputs.size());
  std::set<std::string_view> taken;
  for (const Tensor& input : inputs) {
    if (!input.node().as<Placeholder>()) fail("the input '{}' is not a placeholder", input.name());
    if (!taken.insert(input.name()).second) fail("two inputs are named '{}'", input.name());
  }
  for (const Node* node : nodes_between(inputs, measures_)) {
    if (!measured_by(*node).empty()) measures = joined(std::move(measures), node->outputs());
  }
  for (const Node* node : nodes_between(inputs, joined(measures, outputs))) {
    if (node->as<Placeholder>()) fail("the outputs need '{}', which is not among the inputs", node->results[0].name);
  }
}

std::vector<const Node*> Graph::nodes() const { return nodes_between({}, joined(measures, outputs)); }

std::vector<const Node*> Graph::nodes_with_inputs() const {
  return nodes_between({}, joined(joined(inputs, measures), outputs));
}

Exprs Graph::symbols() const {
  Exprs extents;
  for (const Tensor& input : inputs) extents = joined(std::move(extents), input.shape());
  return find_all(extents, Op::Var);
}

Graph Graph::substitute(const std::map<std::string, int64_t>& dims) const {
  if (dims.empty()) return *this;
  const Exprs known = symbols();
  Substitution sizes;
  for (const auto& [name, size] : dims) {
    const Exprs named = filtered(known, [&name = name](const Expr& symbol) { return symbol->text == name; });
    if (named.empty()) fail("no dimension is named '{}'; the dimensions are {}", name, to_string(known));
    if (size < 0) fail("the dimension '{}' cannot be {}", name, size);
    for (const Expr& symbol : named) sizes[symbol] = size;
  }
  Rewriter fix(sizes);
  return rewritten(*this, std::ref(fix));
}

std::vector<const Node*> nodes_between(const Tensors& boundary, const Tensors& outputs) {
  const std::unordered_set<Tensor> outside(boundary.begin(), boundary.end());
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> order;
  std::vector<std::pair<const Node*, size_t>> path;  // Each node, with the number of its inputs that were entered.
  const auto enter = [&](const Tensor& t) {
    if (t.defined() && !outside.contains(t) && seen.insert(&t.node()).second) path.emplace_back(&t.node(), 0);
  };
  for (const Tensor& output : outputs) {
    enter(output);
    while (!path.empty()) {
      auto& [node, entered] = path.back();
      if (entered < node->inputs.size()) {
        enter(node->inputs[entered++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

Tensors rebuild(const Node& node, const Tensors& inputs, const std::function<Expr(const Expr&)>& rewrite) {
  if (inputs == node.inputs && !rewrite) return node.outputs();
  const SourceScope source(node.source);
  NodeRewriter re(node, inputs, rewrite);
  const auto primitive = [&](Node::Kind kind) {
    const auto types = mapped(node.results, [&](const Result& r) { return Array{r.name, r.dtype, re(r.shape)}; });
    auto pin = node.pin ? node.pin->rewritten(std::ref(re), std::ref(re)) : nullptr;
    return make_node(std::move(kind), inputs, types, restated(node.requirements, re), std::move(pin));
  };
  return match(
      node.kind, [&](const Constant&) { return node.outputs(); },
      [&](const Placeholder& p) {
        return re(node.results[0].shape) == node.results[0].shape ? node.outputs() : primitive(p);
      },
      [&](const Measure& m) { return primitive(m); },
      [&](const Compute& c) {
        std::optional<Reducer> combine = c.reducer;
        if (combine) combine->combined = re(combine->combined);
        return primitive(Compute{re(c.axes), re(c.values), combine, re(c.reduce_axes), re(c.where), re(c.init)});
      },
      [&](const Scatter& s) {
        return primitive(Scatter{Tensor(re(s.data.array())), re(s.axes), re(s.index), s.previous, re(s.combined)});
      },
      [&](const Extern& e) {
        return primitive(Extern{mapped(e.outputs, re), rewrite_expressions(e.body, std::ref(re), std::ref(re))});
      },
      [&](Control c) {
        c.selector = re(c.selector);
        return primitive(rewrite ? with_bodies(c, [&](const Graph& body) { return rewritten(body, rewrite); }) : c);
      },
      [&](const Call& c) {
        Attributes attributes = c.attributes;
        for (auto& [name, value] : attributes) {
          if (auto* one = std::get_if<Expr>(&value)) *one = re(*one);
          if (auto* list = std::get_if<Exprs>(&value)) *list = re(*list);
        }
        if (inputs == node.inputs && attributes == c.attributes) return node.outputs();
        const RemeasureScope same_sizes(measured_by(node));
        return in_context(node.source.empty() ? c.op->name : node.source,
                          [&] { return call(c.op, inputs, attributes); });
      });
}

Graph transform(const Graph& graph, const std::function<Tensors(const Node&, const Tensors&)>& rule) {
  const runtime::DefaultFloatMode float_mode;
  std::unordered_map<Tensor, Tensor> replaced = {{Tensor(), Tensor()}};
  const auto current = [&](const Tensors& list) {
    return mapped(list, [&](const Tensor& t) { return replaced.at(t); });
  };
  RequirementScope scope;
  scope.requirements = graph.requirements;
  for (const Node* node : graph.nodes_with_inputs()) {
    const SourceScope source(node->source);
    const Tensors inputs = current(node->inputs);
    Tensors results = rule(*node, inputs);
    if (results.empty()) results = rebuild(*node, inputs);
    ensure(results.size() == node->results.size(), "a rewrite keeps the number of results");
    if (&results[0].node() != node) scope.requirements = joined(std::move(scope.requirements), node->requirements);
    for (size_t i = 0; i < results.size(); ++i) replaced[node->output(i)] = results[i];
  }
  std::unordered_set<Expr> stated;
  std::erase_if(scope.requirements, [&](const Requirement& r) { return !stated.insert(r.condition).second; });
  return {current(graph.inputs), current(graph.outputs), graph.output_names, std::move(scope.requirements),
          current(graph.measures)};
}

}  // namespace tenfold
