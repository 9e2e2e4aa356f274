#include "plan/access.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/cost.h"
#include "loops/bytes.h"
#include "support/lists.h"

namespace tenfold {

double typical_count(const Shape& shape) {
  double count = 1;
  for (const Expr& extent : shape) count *= static_cast<double>(std::max<int64_t>(estimate(extent), 1));
  return count;
}

double typical_points(const Stage& stage) {
  return typical_count(extents_of(joined(stage.axes(), stage.reduce_axes())));
}

double typical_bytes(const Stage& stage) { return typical_count(stage.shape()) * size_of(stage.outputs[0].dtype()); }

int stored_size(const Stage& stage) {
  return size_of((stage.epilogues.empty() ? stage : *stage.epilogues.back()).outputs[0].dtype());
}

int64_t instruction_count(const Exprs& values) {
  constexpr int64_t math_function = 16, division = 5;  // About what their polynomials and the divider take.
  int64_t count = operation_count(values);
  for (const Expr& e : subexpressions(values)) {
    if (e.op() >= Op::Exp && e.op() <= Op::Pow) count += math_function;
    if (is_float(e.dtype()) && (e.op() == Op::Div || e.op() == Op::Sqrt)) count += division;
    if (e.op() == Op::Fma) --count;
  }
  return count;
}

double reuse(const Stage& reader, const Stage& producer) {
  const Exprs reads = reader.loads_of(producer);
  const Exprs repeated =
      reader.reduces()
          ? subexpressions(is_fallback(*reader.formula()) ? reader.formula()->values
                                                          : joined(reader.formula()->values, {reader.formula()->where}))
          : reads;
  const Exprs unrolled = selected_axes(reader);
  double count = 0;
  for (const Expr& element : reads) {
    // The copies of an unrolled body share what does not depend on its axis.
    const Exprs axes =
        filtered(reader.axes(), [&](const Expr& a) { return !contains(unrolled, a) || uses(element, a); });
    count += typical_count(extents_of(contains(repeated, element) ? joined(axes, reader.reduce_axes()) : axes));
  }
  return count / typical_count(producer.shape());
}

Exprs selected_axes(const Stage& stage) { return stage.formula() ? selected_axes(*stage.formula()) : Exprs(); }

std::optional<std::array<Expr, 2>> contraction_factors(const Stage& stage) {
  if (!stage.reduces() || stage.outputs.size() != 1 || stage.formula()->reducer->combined[0].op() != Op::Add) return {};
  const Expr& value = stage.formula()->values[0];
  if (value.op() != Op::Mul || value->is_index || !value.arg(0)->has_load || !value.arg(1)->has_load) return {};
  const auto repeats = [&](const Expr& a) {
    return !a.extent().is(1) && !(uses(value.arg(0), a) && uses(value.arg(1), a));
  };
  if (std::ranges::none_of(stage.axes(), repeats)) return {};
  if (is_byte_product(value)) return std::array{value.arg(0).arg(0), value.arg(1).arg(0)};
  return std::array{value.arg(0), value.arg(1)};
}

bool multiplies_bytes(const Stage& stage) {
  return contraction_factors(stage) && is_byte_product(stage.formula()->values[0]);
}

Exprs other_loops(const LoopNest& nest, const Exprs& taken) {
  return filtered(mapped(nest.loops, [](const Loop& loop) { return loop.axis; }),
                  [&](const Expr& loop) { return !contains(taken, loop); });
}

bool is_ragged(const Stage& stage) {
  return std::ranges::any_of(extents_of(stage.reduce_axes()),
                             [&](const Expr& e) { return e->has_load || uses_any(e, stage.axes()); });
}

bool is_empty(const Stage& stage) { return contains(extents_of(joined(stage.axes(), stage.reduce_axes())), Expr(0)); }

bool can_cache(const Stage& stage, const Expr& factor) {
  const auto is_safe = [](const Expr& e) { return proven(in_bounds(e->args, e->array->shape)); };
  const auto stays = [&](const Expr& e) { return contains(stage.read_in_place, Tensor(e->array)); };
  if (std::ranges::any_of(find_all({factor}, Op::Load), stays)) return false;
  return !is_empty(stage) && !is_ragged(stage) && !factor->has_check &&
         (proven(stage.formula()->where) || std::ranges::all_of(find_all({factor}, Op::Load), is_safe));
}

double repeats_of(const Stage& stage, const Expr& part) {
  return typical_count(
      extents_of(filtered(joined(stage.axes(), stage.reduce_axes()), [&](const Expr& a) { return !uses(part, a); })));
}

std::optional<Expr> plain_load(const Expr& factor) {
  if (const auto padded = as_padded_read(factor)) return padded->element;
  return factor.op() == Op::Load ? std::optional(factor) : std::nullopt;
}

bool reads_only_constants(const Schedule& schedule, const Expr& e) {
  const auto is_known = [&](const Expr& part) {
    if (part.op() == Op::Var) return part.extent().defined() && part.extent().op() == Op::Const;
    if (part.op() != Op::Load) return true;
    const Stage* source = schedule.producer(Tensor(part->array));
    return source != nullptr ? source->folded : Tensor(part->array).node().as<Constant>() != nullptr;
  };
  return std::ranges::all_of(subexpressions({e}), is_known);
}

Spread spread_along(const Expr& offset, const Expr& along, int lanes) {
  if (!uses(offset, along)) return Spread::Same;
  const Expr lane = axis(lanes, "lane");
  const Expr placed = substitute(offset, {{along, axis(ceil_div(along.extent(), lanes)) * lanes + lane}});
  if (const auto line = linear_in(placed, lane); line && line->stride->low >= 0 && line->stride->high <= 1) {
    return line->stride.is(0) ? Spread::Same : Spread::Contiguous;
  }
  const Expr across = placed - substitute(placed, {{lane, 0}});
  const bool is_pattern = across->is_index && !across->has_load && find_all({across}, Op::Var) == Exprs{lane};
  return is_pattern && across->high - across->low < 4 * int64_t{lanes} ? Spread::Near : Spread::Far;
}

Expr offset_of(const Schedule& schedule, const Expr& element) {
  return schedule.layout_of(Tensor(element->array)).offset(element->args, element->array->shape);
}

}  // namespace tenfold
