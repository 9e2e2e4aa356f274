#include "plan/gpu/walk.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "support/lists.h"

namespace tenfold::gpu {
namespace {

constexpr int64_t usual_block = 128, largest_block = 256;

/// The least power of two that covers `count`, or `most`.
int64_t covering(double count, int64_t most) {
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp(std::ceil(count), 1.0, static_cast<double>(most)))));
}

}  // namespace

double stride_along(const Schedule& schedule, const Expr& element, const Expr& along) {
  constexpr double far = 1e18;
  if (!element.defined() || !uses(element, along)) return 0;
  const Expr offset = offset_of(schedule, element);
  if (std::ranges::any_of(find_all({offset}, Op::Load), [&](const Expr& e) { return uses(e, along); })) return far;
  const auto at = [&](int64_t place) {
    return static_cast<double>(estimate(Rewriter([&](const Expr& e) {
      return e == along ? Expr(place) : e.op() == Op::Var && e.extent().defined() ? Expr(0) : e;
    })(offset)));
  };
  // An axis that is divided, as in upsampling, moves only now and then.
  const int64_t last = std::max<int64_t>(estimate(along.extent()) - 1, 1);
  const double first_step = std::abs(at(1) - at(0));
  return first_step > 0 ? first_step : std::abs(at(last) - at(0)) / static_cast<double>(last);
}

Expr dominant_load(const Exprs& roots, const Exprs& axes) {
  const Exprs loads = find_all(roots, Op::Load);
  const auto weight = [&](const Expr& element) {
    return std::pair(typical_count(extents_of(filtered(axes, [&](const Expr& a) { return uses(element, a); }))),
                     typical_count(element->array->shape));
  };
  return loads.empty() ? Expr() : std::ranges::max(loads, {}, weight);
}

Expr dominant_load(const Stage& stage) {
  return dominant_load(stage.expressions(), joined(stage.axes(), stage.reduce_axes()));
}

Exprs by_stride(const Schedule& schedule, const Expr& element, Exprs axes) {
  std::unordered_map<Expr, std::pair<double, int>> strides;
  for (const Expr& a : axes) {
    if (!element.defined() || !uses(element, a)) return axes;
    strides[a] = {stride_along(schedule, element, a), -position(axes, a)};
  }
  std::ranges::sort(axes, std::greater(), [&](const Expr& a) { return strides[a]; });
  return axes;
}

Exprs long_axes(const Exprs& axes) {
  return filtered(axes, [](const Expr& a) { return !a.extent().is(1); });
}

Exprs stored_order(const Stage& stage) {
  const Exprs axes = stage.axes();
  return long_axes(mapped(stage.layout.order(), [&](int d) { return axes[d]; }));
}

void move_outward(LoopNest& nest, const Expr& loop) { nest.reorder(joined({loop}, other_loops(nest, {loop}))); }

Expr fuse_inward(LoopNest& nest, const Exprs& loops) {
  nest.reorder(joined(other_loops(nest, loops), loops));
  Expr whole = loops[0];
  for (const Expr& part : std::span(loops).subspan(1)) {
    // A product of sums has as many terms as theirs multiplied. A loop that is split whole has an extent of one term.
    constexpr size_t most_terms = 8;
    constexpr int64_t largest_size = int64_t{1} << 40;
    const auto terms = [](const Expr& loop) { return loop.extent().op() == Op::Add ? loop.extent()->args.size() : 1; };
    if (terms(whole) * terms(part) <= most_terms || terms(part) == 1) {
      whole = nest.fuse(whole, part);
      continue;
    }
    const auto [once, all] = nest.split(part, minimum(part.extent(), largest_size));
    whole = nest.fuse(nest.fuse(whole, once), all);
  }
  return whole;
}

Team row_team(const Gpu& gpu, double rows, const Expr& length) {
  Team team{.along_rows = true};
  if (estimate(length) >= quad * Gpu::warp) team.lanes = quad;
  const double steps = static_cast<double>(estimate(length)) / static_cast<double>(team.lanes);
  // A warp combines its results without a barrier, so a row gets more only if it is long, or the GPU would be idle.
  team.width = covering(length.as_int() ? steps : Gpu::warp, Gpu::warp);
  const auto steps_each = [&] { return rows * static_cast<double>(team.width) < full_load(gpu) ? 4 : 8; };
  while (team.width < largest_block && steps > static_cast<double>(team.width * steps_each())) team.width *= 2;
  team.height = std::max<int64_t>(usual_block / team.width, 1);
  return team;
}

Team team_for(const Planner& planner, const Stage& reduction) {
  const Gpu& gpu = *planner.target.gpu;
  const Exprs results = stored_order(reduction), depth = long_axes(reduction.reduce_axes());
  const Expr element = dominant_load(reduction), length = product(extents_of(depth));
  const double count = typical_count(extents_of(results)), steps = typical_count(extents_of(depth));
  const auto stride = [&](const Expr& a) { return stride_along(planner.schedule, element, a); };
  if (depth.empty() || is_ragged(reduction)) return {.width = usual_block};

  // Results that are less than a sector of memory apart are read well enough by a thread each.
  constexpr double sector = 8, shortest_row = 16;
  const double across = results.empty() ? sector : stride(results.back());
  const bool is_packable = element.defined() && reads_only_constants(planner.schedule, element);
  const bool is_row = is_packable
                          ? count < full_load(gpu)
                          : results.empty() || (across >= sector && std::ranges::min(mapped(depth, stride)) < across);
  if (is_row && (steps >= shortest_row || !length.as_int())) return row_team(gpu, count, length);

  Team team{.width = usual_block};
  const bool is_aligned = !results.empty() && across <= 1 && (results.back().extent() % quad).is(0);
  if (is_aligned && count * steps >= 8 * quad * full_load(gpu)) team.lanes = quad;
  const double threads = count / static_cast<double>(team.lanes);
  if (threads < full_load(gpu) / 2 && steps >= 2 * shortest_row) {
    team.width = covering(product(extents_of(results)).as_int() ? threads : Gpu::warp, Gpu::warp);
    team.height = covering(steps / 8, largest_block / team.width);
  }
  return team;
}

void run_along(Stage& stage, const Expr& loop, const Team& team) {
  const auto [vectors, lane] = stage.split(loop, team.lanes);
  const auto [step, thread] = stage.split(vectors, team.width);
  stage.reorder({thread, step}).bind(thread, "thread.x");
  if (team.lanes > 1) stage.vectorize(lane);
  if (step.extent()->high <= 4) stage.unroll(step);  // So that all of a thread's loads are in flight at once.
  block_long_sum(stage, step);
}

void block_long_sum(Stage& stage, const Expr& loop) {
  constexpr int64_t steps = 256;
  if (!stage.reduces() || loop.extent()->high <= 4 * steps) return;
  const Expr& combined = stage.formula()->reducer->combined[0];
  if (combined.op() == Op::Add && is_float(combined.dtype()))
    stage.accumulate_in_blocks(stage.split(loop, steps).outer);
}

}  // namespace tenfold::gpu
