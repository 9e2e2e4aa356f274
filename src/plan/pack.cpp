#include "plan/pack.h"

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "support/lists.h"

namespace tenfold {
namespace {

Exprs packable_operands(const Schedule& schedule, const Stage& stage, const Vectorization& form) {
  if (form.blocks == nullptr) return stored_operands(schedule, stage);
  return filtered(find_all(stage.formula()->values, Op::Load),
                  [&](const Expr& e) { return reads_only_constants(schedule, e); });
}

/// Arithmetic on the weights that nothing else needs is done on the way into the panels.
void absorb_source(Schedule& schedule, const Expr& operand) {
  Stage* source = schedule.producer(Tensor(operand->array));
  if (source != nullptr && source->is_map() && !source->may_fail() && selected_axes(*source).empty() &&
      !source->layout.fill.defined() && schedule.readers(*source).size() == 1) {
    schedule.inline_stage(*source);
  }
}

}  // namespace

std::vector<Panels> pack_columns(Planner& planner, Stage& stage, const Vectorization& form) {
  constexpr double repeats_to_pay = 64;
  Schedule& schedule = planner.schedule;
  const Expr &column = form.run[0], block = block_axis(schedule, stage, form);
  std::vector<Panels> copies;
  for (const Expr& operand : packable_operands(schedule, stage, form)) {
    if (operand.op() != Op::Load || !uses(operand, column)) continue;
    const bool is_plain =
        form.products == 1 && spread_along(offset_of(schedule, operand), column, form.lanes) != Spread::Far;
    if (!is_worth_packing(schedule, stage, operand, is_plain ? repeats_to_pay : 2)) continue;

    const auto used = [&](const Expr& a) { return a != column && uses(operand, a); };
    const Exprs batch = filtered(stage.axes(), [&](const Expr& a) { return used(a) && a != block; });
    const Exprs depth = filtered(joined(block.defined() ? Exprs{block} : Exprs(), stage.reduce_axes()), used);
    Stage& packed = schedule.cache_read(stage, operand, joined(joined(batch, depth), {column}));
    packed.name = "pack";
    packed.folded = reads_only_constants(schedule, operand);

    // Several streams draw more from memory than one does, so a lone row reads a panel for each vector.
    const bool is_streamed =
        packed.folded && form.rows.empty() && form.shares &&
        (block.defined() || typical_bytes(packed) > 2 * static_cast<double>(planner.target.l2_bytes));
    Layout layout = Layout::row_major(packed.outputs[0].rank());
    if (form.products > 1) layout.dimensions.end()[-2].divisor = form.products;
    layout.cut_into_panels(int64_t{is_streamed ? 1 : form.vectors} * form.lanes, static_cast<int>(batch.size()));
    // One column of any depth would otherwise take a whole panel's memory.
    layout.dimensions.back().shrinks = !column.extent().as_int() && !product(extents_of(depth)).as_int();
    if (form.products > 1)
      layout.dimensions.push_back({.axis = layout.dimensions.end()[-2].axis, .size = form.products});
    if (is_streamed && form.vectors > 1) {
      // Each stream goes on from one tile into the next, so that prefetching never starts afresh.
      const auto panels = layout.dimensions.begin() + std::ssize(batch);
      panels->size = form.vectors;
      layout.dimensions.insert(panels + 1, {.axis = panels->axis, .divisor = int64_t{form.vectors} * form.lanes});
    }
    packed.store_as(layout);

    if (packed.folded) absorb_source(schedule, operand);
    copies.push_back({&packed, is_plain});
  }
  return copies;
}

Stage* pack_words(Schedule& schedule, Stage& stage, const Vectorization& form) {
  if (form.products == 1) return nullptr;
  const Expr k = stage.reduce_axes().back();
  for (const Expr& operand : stored_operands(schedule, stage)) {
    if (operand.op() != Op::Load || uses(operand, form.run[0]) || !contains(operand->args, k) ||
        spread_along(offset_of(schedule, operand), k, form.products) == Spread::Contiguous)
      continue;
    Stage& copy = schedule.cache_read(Tensor(operand->array), {&stage});
    copy.folded = reads_only_constants(schedule, operand);
    copy.is_kept = true;  // An epilogue would follow the layout of its host.
    return &copy;
  }
  return nullptr;
}

}  // namespace tenfold
