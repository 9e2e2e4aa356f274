// Gives each stage a layout, in order, so that each follows from the layouts of what it reads.
#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/gpu/steps.h"
#include "plan/gpu/walk.h"
#include "support/lists.h"

namespace tenfold::gpu {
namespace {

/// Stores the stage in the order in which `element` lies.
void store_like(const Schedule& schedule, Stage& stage, const Expr& element) {
  if (stage.is_output || stage.is_updated) return;
  const Exprs axes = stage.axes(), units = filtered(axes, [](const Expr& a) { return a.extent().is(1); });
  const Exprs order = joined(units, by_stride(schedule, element, long_axes(axes)));
  stage.store_as(Layout::permuted(mapped(order, [&](const Expr& a) { return position(axes, a); })));
}

bool try_as_epilogue(Schedule& schedule, Stage& stage) {
  Stage* host = prepare_host(schedule, stage);
  if (host == nullptr) return false;
  // Where a map must transpose, it does better on its own, through shared memory.
  const Exprs order = stored_order(stage);
  if (host->is_map() && (stage.is_output || stage.is_updated) && !order.empty() &&
      stride_along(schedule, dominant_load(stage), order.back()) > 1)
    return false;
  if (schedule.try_epilogue(stage, *host)) return false;
  store_like(schedule, stage, host->outputs[0](stage.host_index));
  return true;
}

/// Copies the weights that a reduction reads, at compile time, so that neighbouring threads find theirs side by side.
void pack_weights(Planner& planner, Stage& stage) {
  Schedule& schedule = planner.schedule;
  const Exprs along = team_for(planner, stage).along_rows
                          ? by_stride(schedule, dominant_load(stage), long_axes(stage.reduce_axes()))
                          : stored_order(stage);
  if (along.empty() || is_ragged(stage)) return;
  for (const Expr& element : stage.loads()) {
    const Tensor weights(element->array);
    const Exprs moving = filtered(element->args, [&](const Expr& i) { return uses(i, along.back()); });
    if (moving.size() != 1 || !reads_only_constants(schedule, element) || !contains(stage.inputs, weights) ||
        stride_along(schedule, element, along.back()) <= 1)
      continue;
    const int inner = position(element->args, moving[0]);
    Stage& packed = schedule.cache_read(weights, {&stage});
    packed.folded = true;
    packed.store_as(
        Layout::permuted(joined(filtered(packed.layout.order(), [&](int d) { return d != inner; }), {inner})));
  }
}

/// Where a few blocks would each run for long, gives the parts of the reduction to more. Returns their stage.
Stage* factor_reduction(Planner& planner, Stage& stage) {
  const Exprs depth = by_stride(planner.schedule, dominant_load(stage), long_axes(stage.reduce_axes()));
  if (depth.empty() || is_ragged(stage)) return nullptr;
  const Team team = team_for(planner, stage);
  const Expr length = product(extents_of(depth));
  const int64_t sharing = team.along_rows ? team.width * team.lanes : team.height;
  const Expr threads = maximum(product(stage.shape()), 1) * sharing / team.lanes;
  const auto enough = static_cast<int64_t>(full_load(*planner.target.gpu));

  // A second launch takes as long as several steps that each wait for memory.
  constexpr int64_t least_steps = 16, longest_alone = 1 << 16, most_parts = 1024;
  const bool is_long = estimate(threads) < enough / 2 && estimate(length) >= 4 * least_steps * sharing;
  const bool may_be_few = team.along_rows ? product(stage.shape())->high <= few_rows : threads->low < enough / 2;
  if (!is_long && !(may_be_few && !length.as_int() && length->high > longest_alone)) return nullptr;
  const int64_t step = team.along_rows && !is_long ? 1024 : sharing;
  const Expr parts = minimum(maximum(2 * enough / maximum(threads, 1), 1), most_parts);
  const Expr part = maximum(ceil_div(length, parts * step), least_steps) * step;
  return &planner.schedule.rfactor(stage, stage.split(fuse_inward(stage, depth), part).outer);
}

}  // namespace

void choose_layouts(Planner& planner) {
  Schedule& schedule = planner.schedule;
  for (Stage* stage : planner.free_stages()) {
    if (stage->folded || stage->formula() == nullptr) continue;
    tile_product(planner, *stage);
    if (try_as_epilogue(schedule, *stage)) continue;
    store_like(schedule, *stage, dominant_load(*stage));
    if (!stage->reduces()) continue;
    pack_weights(planner, *stage);
    if (Stage* partial = factor_reduction(planner, *stage)) store_like(schedule, *partial, dominant_load(*partial));
  }
}

}  // namespace tenfold::gpu
