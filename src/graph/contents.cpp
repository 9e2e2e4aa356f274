#include "graph/contents.h"

#include <algorithm>

#include "expr/index.h"
#include "graph/graph.h"
#include "graph/operator.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {

std::string op_name(const Node& node) {
  return match(
      node.kind, [](const Call& call) { return call.op->name.c_str(); },
      [](const Placeholder&) { return "placeholder"; }, [](const Constant&) { return "constant"; },
      [](const Compute&) { return "compute"; }, [](const Scatter&) { return "scatter"; },
      [](const Extern&) { return "extern"; }, [](const Measure&) { return "measure"; },
      [](const Control& control) { return control.is_loop() ? "loop" : "if"; });
}

Exprs expressions_of(const Node::Kind& kind) {
  Exprs found;
  const auto add = [&](const auto&... lists) { (found.insert(found.end(), lists.begin(), lists.end()), ...); };
  match(
      kind, [](const Placeholder&) {}, [](const Constant&) {}, [&](const Measure& m) { add(Exprs{m.symbol}); },
      [&](const Compute& c) {
        add(c.axes, c.reduce_axes, extents_of(c.axes), c.expressions());
        if (c.reducer) add(c.reducer->left, c.reducer->right, c.reducer->combined);
      },
      [&](const Scatter& s) { add(s.axes, extents_of(s.axes), s.index, Exprs{s.previous, s.combined}); },
      [&](const Extern& e) { add(expressions_in(e.body)); },
      [&](const Control& c) {
        add(filtered(Exprs{c.selector, c.iteration, c.completed}, std::mem_fn(&Expr::defined)), c.measured);
      },
      [&](const Call& call) {
        for (const auto& [name, value] : call.attributes) {
          if (const auto* one = std::get_if<Expr>(&value)) add(Exprs{*one});
          if (const auto* list = std::get_if<Exprs>(&value)) add(*list);
        }
      });
  return found;
}

std::vector<const Node*> parts_of(const Node& call) { return nodes_between(call.inputs, call.as<Call>()->definition); }

Exprs measured_by(const Node& node) {
  if (const Measure* measure = node.as<Measure>()) return {measure->symbol};
  if (const Control* c = node.as<Control>())
    return c->completed.defined() ? joined({c->completed}, c->measured) : c->measured;
  if (!node.as<Call>()) return {};
  Exprs symbols;
  for (const Node* part : parts_of(node)) symbols = joined(std::move(symbols), measured_by(*part));
  return symbols;
}

bool is_sum(const Reducer& reducer) {
  return reducer.combined.size() == 1 && reducer.combined[0].op() == Op::Add &&
         std::ranges::is_permutation(reducer.combined[0]->args, joined(reducer.left, reducer.right));
}

}  // namespace tenfold
