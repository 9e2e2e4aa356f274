#include "graph/cost.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/contents.h"
#include "graph/control.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

/// By halves, since adding terms one by one to a long polynomial takes quadratic time.
Expr total(std::span<const Expr> terms) {
  if (terms.size() <= 1) return terms.empty() ? 0 : terms[0];
  return total(terms.first(terms.size() / 2)) + total(terms.subspan(terms.size() / 2));
}

bool is_axis(const Expr& e) { return e.op() == Op::Var && e.extent().defined(); }
bool is_dimension(const Expr& e) { return e.op() == Op::Var && e->estimate > 0; }

// Fusion classes.

Expr without_casts(const Expr& e) { return e.op() == Op::Cast ? without_casts(e.arg(0)) : e; }

bool is_contraction(const Compute& formula) {
  const Expr term = without_casts(formula.values[0]);
  if (!is_sum(*formula.reducer) || term.op() != Op::Mul || term.arg(0) == term.arg(1)) return false;
  return std::ranges::all_of(term->args, [&](const Expr& factor) {
    // An axis of extent 1 vanishes from the formula.
    return factor->has_load && (uses_any(factor, formula.reduce_axes) || !uses_any(term, formula.reduce_axes));
  });
}

FusionClass class_of_read(const Expr& load, const Exprs& axes) {
  const Shape& shape = load->array->shape;
  const auto is_own = [](const Expr& index, const Expr& axis) { return index == axis || axis.extent().is(1); };
  if (shape == extents_of(axes) && std::ranges::equal(load->args, axes, is_own)) return FusionClass::Elementwise;

  // Each axis of the input has one element, or follows an axis of the result, with a stride of 0 or 1.
  auto next = axes.begin();
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d].is(1)) continue;
    next = std::find_if(next, axes.end(), [&](const Expr& axis) { return uses(load.arg(d), axis); });
    const auto linear = next == axes.end() ? std::nullopt : linear_in(load.arg(d), *next);
    if (!linear || !linear->offset.is(0)) return FusionClass::Injective;
    const bool whole = linear->stride.is(1) ? shape[d] == next->extent() : proven(linear->stride <= 1);
    if (!whole) return FusionClass::Injective;
    ++next;
  }
  return FusionClass::Broadcast;
}

// Trip counts, in dimensions alone.

/// `extent` with each axis at its middle. One that comes from data is what is left of `rows` for each of the points
/// that it varies with, as with the segments of a list.
Expr mean_extent(const Expr& extent, const Expr& rows = 1) {
  const Exprs variables = find_all({extent}, Op::Var);
  const auto mean_of = [](const Expr& axis) { return mean_extent(axis.extent()); };
  const Exprs axes = filtered(variables, is_axis);
  const auto is_known = [](const Expr& v) { return is_axis(v) || is_dimension(v); };
  if (extent->has_load || !extent->is_index || !std::ranges::all_of(variables, is_known)) {
    return ceil_div(rows, maximum(product(mapped(axes, mean_of)), 1));
  }
  return substitute(extent, pair_up(axes, mapped(axes, [&](const Expr& axis) { return mean_of(axis) / 2; })));
}

/// The extent of the first dimension of an array that `axis` runs along.
Expr rows_along(const Expr& axis, const Exprs& formulas) {
  for (const Expr& load : find_all(formulas, Op::Load)) {
    for (size_t d = 0; d < load->args.size(); ++d) {
      const auto through = [&](const Expr& inner) { return uses(inner, axis); };
      const bool direct = uses(load.arg(d), axis) && std::ranges::none_of(find_all({load.arg(d)}, Op::Load), through);
      if (direct) return load->array->shape[d];
    }
  }
  return 1;
}

Expr points(const Exprs& axes, const Exprs& formulas) {
  return product(mapped(axes, [&](const Expr& axis) {
    return mean_extent(axis.extent(), axis.extent()->has_load ? rows_along(axis, formulas) : 1);
  }));
}

Expr flops(const Block& block) {
  return total(mapped(block, [](const Statement& s) -> Expr {
    if (const For* loop = as<For>(s)) return mean_extent(loop->extent) * flops(loop->body);
    const If* branch = as<If>(s);
    const Expr inner = branch ? maximum(flops(branch->then), flops(branch->otherwise)) : 0;
    return inner + operation_count(expressions_of(s));
  }));
}

/// The cost of all runs of a control node's bodies. What is known only within them counts with its typical size.
Expr over_bodies(const Node& node, Expr (*cost)(const Graph&)) {
  const Control& control = *node.as<Control>();
  const Exprs inner = inner_symbols(node);
  Rewriter typical(pair_up(inner, mapped(inner, [](const Expr& symbol) { return Expr(symbol->estimate); })));
  const Expr first = typical(cost(*control.bodies[0]));
  if (!control.is_loop()) return maximum(first, typical(cost(*control.bodies[1])));
  return first *
         (control.completed.defined() ? minimum(control.selector, control.completed->estimate) : control.selector);
}

/// For each tensor that a node reads, how many elements each of its reads touches.
using Reads = std::unordered_map<Tensor, Exprs>;

void note_reads(const Node& node, Reads& reads) {
  const auto note_loads = [&](const Exprs& formulas, const Exprs& axes) {
    for (const Expr& load : find_all(formulas, Op::Load)) {
      const auto in_index = [&](const Expr& axis) { return uses(load, axis); };
      const Exprs moving = find_all(joined({load}, extents_of(filtered(axes, in_index))), Op::Var);
      const Exprs used = filtered(axes, [&](const Expr& axis) { return contains(moving, axis); });
      reads[Tensor(load->array)].push_back(points(used, formulas));
    }
  };
  match(
      node.kind, [&](const Compute& c) { note_loads(c.expressions(), joined(c.axes, c.reduce_axes)); },
      [&](const Scatter& s) {
        reads[s.data].push_back(s.data.size());
        note_loads(joined(s.index, {s.combined}), s.axes);
      },
      [&](const Call& call) {
        Reads inner;
        for (const Node* part : parts_of(node)) note_reads(*part, inner);
        for (const Tensor& result : call.definition) inner[result].push_back(result.size());
        for (const Tensor& input : node.inputs) {
          if (input.defined()) reads[input].push_back(total(std::exchange(inner[input], {})));
        }
      },
      [&](const auto&) {
        for (const Tensor& input : node.inputs) reads[input].push_back(input.size());
      });
}

}  // namespace

std::string_view name_of(FusionClass fusion_class) {
  constexpr std::string_view names[] = {"elementwise", "broadcast", "injective", "reduction", "contraction", "opaque"};
  return names[static_cast<size_t>(fusion_class)];
}

FusionClass fusion_class(const Compute& formula) {
  if (formula.reducer) return is_contraction(formula) ? FusionClass::Contraction : FusionClass::Reduction;
  FusionClass result = FusionClass::Elementwise;
  for (const Expr& load : find_all(formula.values, Op::Load)) {
    const bool is_number = load->args.empty() && Tensor(load->array).node().as<Constant>() != nullptr;
    if (!is_number) result = std::max(result, class_of_read(load, formula.axes));
  }
  return result;
}

FusionClass fusion_class(const Node& node) {
  if (const Compute* formula = node.as<Compute>()) return fusion_class(*formula);
  if (!node.as<Call>()) return FusionClass::Opaque;
  FusionClass result = FusionClass::Elementwise;
  for (const Node* part : parts_of(node)) {
    if (!part->as<Constant>()) result = std::max(result, fusion_class(*part));
  }
  return result;
}

int64_t operation_count(const Exprs& values) {
  const Exprs all = subexpressions(values);
  std::unordered_set<Expr> positional;  // Integers and conditions that involve no data.
  for (const Expr& e : all) {
    const bool derived = e.op() != Op::Var && !e->has_load && !is_float(e.dtype()) &&
                         std::ranges::all_of(e->args, [&](const Expr& arg) { return positional.contains(arg); });
    if (e->is_index || derived) positional.insert(e);
  }

  int64_t count = 0;
  std::unordered_set<Expr> needed(values.begin(), values.end());
  for (auto it = all.rbegin(); it != all.rend(); ++it) {
    const Expr& e = *it;
    if (!needed.contains(e) || positional.contains(e) || e.op() == Op::Load || e->args.empty()) continue;
    needed.insert(e->args.begin(), e->args.end());
    const bool conditional = e.op() == Op::Select || e.op() == Op::Masked;
    if (e.op() == Op::Bitcast || e.op() == Op::Check || (conditional && positional.contains(e.arg(0)))) continue;
    count += e.op() == Op::Fma ? 2 : 1;
  }
  return count;
}

bool is_fallback(const Compute& formula) {
  return formula.where->has_load && formula.init.size() == 1 && formula.init[0].op() == Op::Select &&
         (formula.init[0].arg(0) == formula.where || formula.init[0].arg(0) == !formula.where);
}

Exprs usual_work(const Compute& formula) {
  if (is_fallback(formula)) return formula.init;
  return formula.reducer ? joined(formula.values, formula.reducer->combined) : formula.values;
}

Exprs selected_axes(const Compute& formula) {
  constexpr int64_t longest = 9, most_copies = 81;
  if (formula.reducer && !is_fallback(formula)) return {};
  Exprs conditions;
  for (const Expr& choice : find_all(usual_work(formula), Op::Select)) {
    const bool is_padding = choice.arg(1).op() == Op::Load && choice.arg(2).op() == Op::Const;
    if (!is_padding && !choice.arg(0)->has_load && find_all({choice.arg(0)}, Op::Var).size() == 1)
      conditions.push_back(choice.arg(0));
  }
  const Exprs used = find_all(conditions, Op::Var);
  int64_t copies = 1;
  return filtered(formula.axes, [&](const Expr& a) {
    const auto extent = a.extent().as_int();
    return contains(used, a) && extent && *extent <= longest && (copies *= *extent) <= most_copies;
  });
}

Expr flops(const Compute& formula) {
  const Exprs unrolled = selected_axes(formula);
  const Expr elements = points(filtered(formula.axes, [&](const Expr& a) { return !contains(unrolled, a); }), {});
  if (!formula.reducer || is_fallback(formula)) return elements * operation_count(usual_work(formula));
  const int64_t each = operation_count(joined(joined(formula.values, {formula.where}), formula.reducer->combined));
  return elements * (points(formula.reduce_axes, formula.expressions()) * each + operation_count(formula.init));
}

Expr flops(const Node& node) {
  return match(
      node.kind, [](const Compute& formula) { return flops(formula); },
      [](const Scatter& scatter) { return points(scatter.axes, {}) * operation_count({scatter.combined}); },
      [](const Extern& program) { return flops(program.body); },
      [&](const Control&) { return over_bodies(node, flops); },
      [&](const Call&) { return total(mapped(parts_of(node), [](const Node* part) { return flops(*part); })); },
      [](const auto&) { return Expr(0); });
}

Expr flops(const Graph& graph) {
  return total(mapped(graph.nodes(), [](const Node* node) { return flops(*node); }));
}

Expr bytes_moved(const Node& node) {
  if (node.as<Placeholder>() || node.as<Constant>()) return 0;
  if (node.as<Control>()) return over_bodies(node, bytes_moved);
  Reads reads;
  note_reads(node, reads);
  Exprs terms = mapped(node.outputs(), [](const Tensor& t) { return t.size() * size_of(t.dtype()); });
  for (const Tensor& input : node.inputs) {
    const auto read = reads.extract(input);
    if (read.empty()) continue;
    // Choosing by estimates keeps the result a polynomial.
    const Expr touched = total(read.mapped());
    terms.push_back((estimate(touched) < estimate(input.size()) ? touched : input.size()) * size_of(input.dtype()));
  }
  return total(terms);
}

Expr bytes_moved(const Graph& graph) {
  return total(mapped(graph.nodes(), [](const Node* node) { return bytes_moved(*node); }));
}

}  // namespace tenfold
