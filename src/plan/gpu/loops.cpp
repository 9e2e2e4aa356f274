// The loops of maps, transposes, reductions and short scatters.
#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/gpu/steps.h"
#include "plan/gpu/walk.h"
#include "plan/vector_axis.h"
#include "support/lists.h"

namespace tenfold::gpu {
namespace {

/// Gives each thread `lanes` consecutive points of the loops, which become the innermost.
void bind_points(Stage& stage, const Exprs& loops, int64_t threads, int64_t lanes,
                 std::string_view place = "thread.x") {
  const auto [vectors, lane] = stage.split(fuse_inward(stage, loops), lanes);
  const auto [block, thread] = stage.split(vectors, std::clamp<int64_t>(vectors.extent()->high, 1, threads));
  stage.bind(block, "block.x").bind(thread, place);
  if (lanes > 1) stage.vectorize(lane);
}

/// If a map reads along one axis and writes along another, passes square tiles through shared memory.
bool arrange_transpose(Schedule& schedule, Stage& stage) {
  constexpr int64_t side = Gpu::warp, height = 8, least = side / 2;
  const Exprs order = stored_order(stage);
  const Expr element = dominant_load(stage);
  if (!element.defined() || element->has_check || is_empty(stage) ||
      !proven(in_bounds(element->args, element->array->shape)))
    return false;
  const Expr written = order.back(), read = by_stride(schedule, element, order).back();
  if (read == written || stride_along(schedule, element, read) != 1 || estimate(read.extent()) < least ||
      estimate(written.extent()) < least)
    return false;

  const Exprs others = filtered(order, [&](const Expr& a) { return a != read && a != written; });
  Stage& tile = schedule.cache_read(stage, element, joined(others, {written, read}));
  Layout layout = tile.layout;
  layout.dimensions.back().padding = 1;  // So that a column lies in all banks.
  tile.store_as(layout);

  // Gives the loops over tiles.
  const auto bind_tile = [&](Stage& part, const Expr& down, const Expr& across) {
    const auto [tile_row, row] = part.split(down, side);
    const auto [tile_column, column] = part.split(across, side);
    const auto [round, thread_row] = part.split(row, height);
    part.reorder({tile_row, tile_column, thread_row, column, round}).unroll(round);
    part.bind(thread_row, "thread.y").bind(column, "thread.x");
    return Exprs{tile_row, tile_column};
  };
  bind_tile(tile, tile.axes()[others.size()], tile.axes().back());
  const Expr block = fuse_inward(stage, joined(others, bind_tile(stage, read, written)));
  move_outward(stage, block);
  stage.bind(block, "block.x");
  schedule.compute_at(tile, stage, block);
  return true;
}

void arrange_map(const Planner& planner, Stage& stage) {
  const Exprs order = stored_order(stage);
  if (order.empty() || arrange_transpose(planner.schedule, stage)) return;
  // Wide accesses pay once there are threads to spare.
  const Expr element = dominant_load(stage);
  const bool is_wide = static_cast<double>(product(stage.shape())->high) >= full_load(*planner.target.gpu) &&
                       stride_along(planner.schedule, element, order.back()) <= 1;
  const int bytes = std::max(size_of(stage.outputs[0].dtype()), element.defined() ? size_of(element.dtype()) : 0);
  bind_points(stage, order, 256, is_wide ? Gpu::access_bytes / std::max(bytes, 2) : 1);
}

void arrange_reduction(const Planner& planner, Stage& stage) {
  const Team team = team_for(planner, stage);
  const Exprs results = stored_order(stage);
  const Exprs depth = is_ragged(stage)
                          ? stage.reduce_axes()
                          : by_stride(planner.schedule, dominant_load(stage), long_axes(stage.reduce_axes()));
  if (team.along_rows) {
    if (!results.empty()) bind_points(stage, results, team.height, 1, "thread.y");
    return run_along(stage, fuse_inward(stage, depth), team);
  }

  if (!results.empty()) bind_points(stage, results, team.width, team.lanes);
  if (team.height > 1) {
    const auto [step, thread] = stage.split(fuse_inward(stage, depth), team.height);
    stage.bind(thread, "thread.y");
    return block_long_sum(stage, step);
  }
  // The taps of a small window cost more as loops than as code, in which their loads are all in flight at once.
  constexpr int64_t most_taps = 32;
  for (const Expr& k : depth) fuse_inward(stage, {k});
  int64_t taps = 1;
  auto k = depth.rbegin();
  for (; k != depth.rend() && k->extent().as_int() && k->extent()->high <= most_taps / taps; ++k) {
    taps *= std::max<int64_t>(k->extent()->high, 1);
    stage.unroll(*k);
  }
  if (k != depth.rend()) block_long_sum(stage, *k);
}

/// Each thread applies its updates in order.
void arrange_scatter(Stage& stage) {
  const auto loops = [&](bool ordered) {
    return mapped(filtered(stage.loops, [&](const Loop& loop) { return loop.ordered == ordered; }),
                  std::mem_fn(&Loop::axis));
  };
  const Exprs ordered = loops(true), free = long_axes(loops(false));
  if (!free.empty()) bind_points(stage, free, 256, 1);
  if (!ordered.empty()) fuse_inward(stage, ordered);
}

}  // namespace

void arrange_loops(Planner& planner) {
  for (Stage* stage : planner.free_stages()) {
    if (!stage->is_root() || stage->has_loop(LoopKind::Grid)) continue;
    if (stage->folded) {
      planner.vectorization[stage] = choose_vectorization(planner, *stage);
    } else if (stage->formula() != nullptr) {
      stage->reduces() ? arrange_reduction(planner, *stage) : arrange_map(planner, *stage);
    } else {
      arrange_scatter(*stage);
    }
  }
  // What is folded runs on the CPU that compiles.
  tenfold::arrange_loops(planner);
}

}  // namespace tenfold::gpu
