#include "plan/narrow.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "support/lists.h"
#include "target/dot_product.h"

namespace tenfold {

Expr half_within(const Expr& value) {
  if (value.op() == Op::Cast && value.dtype() == DType::Float32)
    return value.arg(0).op() == Op::Load && is_half(value.arg(0).dtype()) ? value.arg(0) : Expr();
  const bool is_padded = value.op() == Op::Select && value.arg(2) == constant(value.dtype(), 0);
  const Expr inside = is_padded ? half_within(value.arg(1)) : Expr();
  return inside.defined() ? select(value.arg(0), inside, constant(inside.dtype(), 0)) : inside;
}

std::optional<Expr> compressed_source(const Expr& value, const Exprs& axes) {
  constexpr int64_t most_instructions = 6;
  const Exprs loads = find_all({value}, Op::Load);
  if (loads.size() != 1 || value->has_check || !find_all({value}, Op::Select).empty() ||
      instruction_count({value}) > most_instructions)
    return std::nullopt;
  const auto bytes_of = [&](const Expr& e) {
    return typical_count(extents_of(filtered(axes, [&](const Expr& a) { return uses(e, a); }))) * size_of(e.dtype());
  };
  return bytes_of(loads[0]) < bytes_of(value) && size_of(loads[0].dtype()) <= size_of(value.dtype())
             ? std::optional(loads[0])
             : std::nullopt;
}

Exprs stored_operands(const Schedule& schedule, const Stage& stage) {
  const auto factors = contraction_factors(stage);
  if (!factors) return {};
  return mapped(*factors, [&](const Expr& factor) {
    const auto source = compressed_source(factor, joined(stage.axes(), stage.reduce_axes()));
    return source && reads_only_constants(schedule, factor) ? *source : factor;
  });
}

Exprs unpacking_axes(const Stage& stage) {
  constexpr int64_t most_codes = 16;
  Exprs axes;
  for (const Expr& factor : contraction_factors(stage).value_or(std::array<Expr, 2>())) {
    const auto source = factor.defined() ? compressed_source(factor, stage.reduce_axes()) : std::nullopt;
    for (const Expr& k : source ? stage.reduce_axes() : Exprs()) {
      if (uses(factor, k) && !uses(*source, k) && k.extent().as_int() && k->high < most_codes) add_unique(axes, k);
    }
  }
  return axes;
}

bool is_worth_packing(const Schedule& schedule, const Stage& stage, const Expr& operand, double repeats_to_pay) {
  return operand.op() == Op::Load && can_cache(stage, operand) &&
         (reads_only_constants(schedule, operand) || repeats_of(stage, operand) >= repeats_to_pay);
}

int products_per_lane(const Schedule& schedule, const Stage& stage, const Expr& column) {
  if (!multiplies_bytes(stage) || !proven(stage.formula()->where) || stage.reduce_axes().empty()) return 1;
  const Expr k = stage.reduce_axes().back();
  const Exprs operands = stored_operands(schedule, stage);
  const Exprs varying = filtered(operands, [&](const Expr& e) { return uses(e, column); });
  const bool fits = (k.extent() % dot_length).is(0) && varying.size() == 1 && uses(varying[0], k) &&
                    is_worth_packing(schedule, stage, varying[0], 2);
  return fits ? dot_length : 1;
}

bool has_narrow_weights(const Schedule& schedule, const Stage& stage, const Vectorization& form) {
  return form.blocks != nullptr || std::ranges::any_of(stored_operands(schedule, stage), [&](const Expr& operand) {
           return size_of(operand.dtype()) < size_of(stage.outputs[0].dtype()) && stage.reduce_axes().size() == 1 &&
                  reads_only_constants(schedule, operand);
         });
}

Expr block_axis(const Schedule& schedule, const Stage& stage, const Vectorization& form) {
  const std::vector<Stage*> readers = schedule.readers(stage);
  if (!has_register_tiles(stage, form) || !form.shares || stage.is_cache || stage.is_output || stage.is_updated ||
      stage.folded || readers.size() != 1)
    return {};
  const Stage& total = *readers[0];
  const Exprs reads = total.loads_of(stage), blocks = total.reduce_axes();
  if (total.pinned || blocks.size() != 1 || reads.size() != 1 || is_ragged(total) || !proven(total.formula()->where) ||
      !selected_axes(total).empty() ||
      std::ranges::any_of(total.formula()->init, [&](const Expr& e) { return uses(e, reads[0]); }))
    return {};

  // The reader has the same axes, apart from that one.
  const auto is_long = [](const Expr& a) { return !a.extent().is(1); };
  const Exprs index = filtered(reads[0]->args, [](const Expr& i) { return !i.is(0); });
  if (!std::ranges::is_permutation(index, filtered(joined(total.axes(), blocks), is_long)) ||
      index.size() != filtered(stage.axes(), is_long).size() || !contains(index, blocks[0]))
    return {};
  const Expr block = stage.axes()[position(reads[0]->args, blocks[0])];
  const bool has_weights = std::ranges::any_of(stored_operands(schedule, stage), [&](const Expr& operand) {
    return uses(operand, block) && uses(operand, form.run[0]) && reads_only_constants(schedule, operand);
  });
  return has_weights && !contains(form.run, block) ? block : Expr();
}

}  // namespace tenfold
