// Decides which stages get no buffer at all, and which get theirs at compile time.
#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/elements.h"
#include "loops/bytes.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// Bounds the size of a formula, and with it the time that planning and compiling take for each node.
constexpr size_t largest_formula = 400;

bool can_inline(const Stage& stage) {
  return stage.is_map() && !stage.is_kept && !stage.is_output && !stage.is_updated && !stage.may_fail();
}

bool fits_into(const Stage& stage, const Stage& reader) {
  const size_t added = subexpressions(stage.expressions()).size() * reader.loads_of(stage).size();
  const auto in_extent = [&](const Expr& extent) { return uses_any(extent, reader.loads_of(stage)); };
  return !reader.pinned && (reader.formula() != nullptr || std::holds_alternative<Scatter>(reader.definition)) &&
         std::ranges::none_of(extents_of(reader.reduce_axes()), in_extent) &&
         added + subexpressions(reader.expressions()).size() <= largest_formula;
}

/// It only moves elements or pads them, or needs no memory at all.
bool is_index_map(const Stage& stage) {
  const Exprs& values = stage.formula()->values;
  return values.size() == 1 &&
         (plain_load(values[0]) || values[0].op() == Op::Const || (values[0]->is_index && !values[0]->has_load));
}

/// Whether the loads of `stage` in a reduction are as cheap with its index map in their place.
bool stays_plain(const Stage& stage, const Stage& reader) {
  const auto inlined = [&](const Expr& element) {
    return substitute(stage.formula()->values[0], pair_up(stage.axes(), element->args));
  };
  const Exprs reads = reader.loads_of(stage);
  for (const Expr& part : subexpressions(reader.expressions())) {
    const auto padded = as_padded_read(part);
    if (!padded || !contains(reads, padded->element) || reuse(reader, stage) <= 1) continue;
    if (!as_padded_read(select(part.arg(0), inlined(padded->element), padded->fill))) return false;
  }
  if (!contraction_factors(reader)) return true;
  const auto bends = [&](const Expr& e) {
    const Exprs parts = subexpressions(e->args);
    return std::ranges::any_of(parts, [&](const Expr& part) {
      return part.op() != Op::Add && part.op() != Op::Mul && part.op() != Op::Var &&
             uses_any(part, reader.reduce_axes());
    });
  };
  return std::ranges::all_of(reads, [&](const Expr& element) {
    const auto result = plain_load(inlined(element));
    return !result || bends(element) || !bends(*result);
  });
}

/// Single numbers become literals, which the simplifier and the code generator can reason about.
void inline_numbers(Schedule& schedule, Stage& stage) {
  const auto is_number = [](const Tensor& t) { return t.node().as<Constant>() && t.size().is(1); };
  if (stage.formula() == nullptr || std::ranges::none_of(stage.inputs, is_number)) return;
  Elements elements;
  Rewriter literals([&](const Expr& e) {
    const bool is_value = is_float(e.dtype()) || (is_integer(e.dtype()) && size_of(e.dtype()) == 1);  // And no index.
    const bool is_known = e.op() == Op::Load && is_number(Tensor(e->array)) && is_value;
    const std::optional<Exprs> values = is_known ? elements(Tensor(e->array)) : std::nullopt;
    return values ? values->front() : e;
  });
  schedule.rewrite(stage, std::ref(literals));
}

/// A map that ignores some of its axes is a smaller one, broadcast.
void shrink(Schedule& schedule, Stage& stage) {
  const Exprs values = stage.formula()->values;
  const auto is_needed = [&](const Expr& a) {
    return uses(values[0], a) || (values[0]->has_check && a.extent()->low < 1);
  };
  const auto repeats = [&](const Expr& a) { return !is_needed(a) && !a.extent().is(1); };
  if (values.size() == 1 && !is_empty(stage) && !is_index_map(stage) && std::ranges::any_of(stage.axes(), repeats)) {
    schedule.cache_read(stage, values[0], filtered(stage.axes(), is_needed));
  }
}

/// A constant that is far larger than what it is made from is cheaper to compute than to store and to read.
bool is_foldable(const Schedule& schedule, const Stage& stage) {
  constexpr double always_small = 1 << 18, most_growth = 10;
  if (stage.formula() == nullptr || stage.is_output || stage.is_updated) return false;
  const auto is_known = [&](const Expr& e) { return reads_only_constants(schedule, e); };
  if (!std::ranges::all_of(joined(stage.expressions(), joined(stage.axes(), stage.reduce_axes())), is_known))
    return false;
  double source_size = 0;
  for (const Tensor& input : stage.inputs) source_size += typical_count(input.shape());
  return typical_count(stage.shape()) <= std::max(always_small, most_growth * source_size);
}

/// Whether the selects of a map would still fold away in its reader, by unrolling.
bool keeps_selects_constant(const Stage& stage, const Stage& reader) {
  const auto is_plain = [&](const Expr& i) {
    return i.op() == Op::Const || (reader.is_map() && contains(reader.axes(), i));
  };
  return std::ranges::all_of(selected_axes(stage), [&](const Expr& a) {
    return std::ranges::all_of(reader.loads_of(stage),
                               [&](const Expr& e) { return is_plain(e.arg(position(stage.axes(), a))); });
  });
}

/// Whether the map can run on the results of a reduction while they are in registers, and so costs no pass of its own.
bool follows_reduction(const Schedule& schedule, const Stage& stage) {
  constexpr int longest_chain = 4;
  const Stage* link = &stage;
  for (int i = 0; i < longest_chain && link->is_map(); ++i) {
    const auto sources = filtered(schedule.producers(*link), [&](const Stage* source) {
      return typical_count(source->shape()) >= typical_count(stage.shape());
    });
    if (sources.size() != 1 || schedule.readers(*sources[0]).size() != 1) return false;
    link = sources[0];
  }
  return link->reduces();
}

/// The contraction that has the map as a factor, if nothing else reads the map.
Stage* contraction_of(const Schedule& schedule, const Stage& stage) {
  const std::vector<Stage*> readers = schedule.readers(stage);
  if (!can_inline(stage) || stage.outputs.size() != 1 || readers.size() != 1) return nullptr;
  const auto factors = contraction_factors(*readers[0]);
  const Exprs reads = readers[0]->loads_of(stage);
  return factors && reads.size() == 1 && contains(*factors, reads[0]) && fits_into(stage, *readers[0]) ? readers[0]
                                                                                                       : nullptr;
}

/// Whether it widens bytes for a contraction, which multiplies them quicker as they are.
bool widens_bytes(const Schedule& schedule, const Stage& stage) {
  return stage.is_map() && is_widened_byte(stage.formula()->values[0]) &&
         stage.formula()->values[0].arg(0).op() == Op::Load && contraction_of(schedule, stage) != nullptr;
}

/// Whether it pads such bytes. That should become a margin of the stage before, whatever else that stage does.
bool pads_bytes(const Schedule& schedule, const Stage& stage) {
  const Stage* reader = stage.is_map() ? contraction_of(schedule, stage) : nullptr;
  return reader != nullptr && multiplies_bytes(*reader) && as_padded_read(stage.formula()->values[0]) &&
         stays_plain(stage, *reader);
}

/// Whether it unpacks weights, which a contraction then does in registers, and so reads fewer bytes.
bool unpacks_weights(const Schedule& schedule, const Stage& stage) {
  const Stage* reader = stage.folded ? contraction_of(schedule, stage) : nullptr;
  return reader != nullptr && !reader->folded && compressed_source(stage.formula()->values[0], stage.axes());
}

/// A GPU widens a half in one instruction, and its tensor cores take them as they are.
void inline_widened_halves(Planner& planner) {
  for (Stage* stage : planner.free_stages()) {
    if (!can_inline(*stage) || stage->outputs.size() != 1 || !half_within(stage->formula()->values[0]).defined())
      continue;
    for (Stage* reader : planner.schedule.readers(*stage)) {
      if (fits_into(*stage, *reader)) planner.schedule.inline_into(*stage, *reader);
    }
  }
}

bool is_worth_inlining(const Schedule& schedule, const Stage& stage) {
  double evaluations = 0;
  for (const Stage* reader : schedule.readers(stage)) {
    if (!fits_into(stage, *reader) || stage.folded != reader->folded || !keeps_selects_constant(stage, *reader))
      return false;
    if (reuse(*reader, stage) > 1 && (reader->reduces() || !stays_plain(stage, *reader))) return false;
    if (contraction_factors(*reader) && !stays_plain(stage, *reader)) return false;
    evaluations += reuse(*reader, stage);
  }
  // Repeating a step or two on one large input costs less than storing the result and loading it again.
  const auto is_large = [&](const Expr& element) {
    return typical_count(element->array->shape) >= typical_count(stage.shape());
  };
  const bool is_cheap =
      instruction_count(stage.formula()->values) <= 2 && std::ranges::count_if(stage.loads(), is_large) <= 1;
  return evaluations <= (is_cheap && !follows_reduction(schedule, stage) ? 4 : 1);
}

/// Each task of a scatter reads all its indices. It takes them from where the check did, which stays in every cache.
void bypass_check(Schedule& schedule, Stage& stage) {
  const Exprs& values = stage.formula()->values;
  if (values.size() != 1 || values[0].op() != Op::Check || values[0].arg(1)->has_check || instruction_count(values) > 8)
    return;
  Rewriter unchecked([&](const Expr& e) {
    return e->array == stage.outputs[0].array() ? substitute(values[0].arg(1), pair_up(stage.axes(), e->args)) : e;
  });
  for (Stage* reader : schedule.readers(stage)) {
    if (!reader->pinned && std::holds_alternative<Scatter>(reader->definition))
      schedule.rewrite(*reader, std::ref(unchecked));
  }
}

}  // namespace

void inline_stages(Planner& planner) {
  Schedule& schedule = planner.schedule;
  for (const auto belongs_in_reader : {widens_bytes, pads_bytes}) {
    for (Stage* stage : planner.free_stages()) {
      inline_numbers(schedule, *stage);  // A margin is filled with a literal.
      if (belongs_in_reader(schedule, *stage)) schedule.inline_stage(*stage);
    }
  }
  if (planner.target.gpu) inline_widened_halves(planner);
  // Index maps go forward, so that a chain of them collapses before any reader judges it.
  for (Stage* stage : planner.free_stages()) {
    inline_numbers(schedule, *stage);
    if (stage->is_map()) shrink(schedule, *stage);
    if (!can_inline(*stage) || !is_index_map(*stage)) continue;
    for (Stage* reader : schedule.readers(*stage)) {
      if (fits_into(*stage, *reader) && stays_plain(*stage, *reader)) schedule.inline_into(*stage, *reader);
    }
  }
  schedule.prune();
  for (Stage* stage : planner.free_stages()) stage->folded = is_foldable(schedule, *stage);

  // The others go backward, so that the branches of a value have joined by the time that its readers are counted.
  const std::vector<Stage*> stages = planner.free_stages();
  std::for_each(stages.rbegin(), stages.rend(), [&](Stage* stage) {
    if (can_inline(*stage) && (unpacks_weights(schedule, *stage) || is_worth_inlining(schedule, *stage)))
      schedule.inline_stage(*stage);
  });
  for (Stage* stage : planner.free_stages()) {
    if (stage->is_map() && !stage->folded) bypass_check(schedule, *stage);
  }
}

}  // namespace tenfold
