#include "plan/prefetch.h"

#include <algorithm>
#include <cmath>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "support/lists.h"

namespace tenfold {

const Stage* packed_operand(const Schedule& schedule, const Stage& stage) {
  const auto is_panel = [](const Layout::Dimension& d) { return d.divisor > 1; };
  for (const Stage* source : schedule.producers(stage)) {
    if (source->loop_owner().is_root() && std::ranges::any_of(source->layout.dimensions, is_panel)) return source;
  }
  return nullptr;
}

void Prefetcher::for_tiles(const Expr& panel, const Expr& innermost, const RegisterTile& tile, double rows) {
  if (rows == 1 && nest_.has_loop(panel)) lone_row(panel);
  const Stage* weights = packed_operand(planner_.schedule, stage_);
  if (weights == nullptr) return;
  const Vectorization& form = planner_.vectorization.at(&stage_);
  // The innermost loop that steps through the weights.
  const Exprs unpacking = unpacking_axes(stage_);
  auto loops = filtered(nest_.loops, [&](const Loop& loop) { return loop.reduces && !contains(unpacking, loop.axis); });
  if (form.products > 1) loops.resize(loops.size() - (loops.end()[-2].axis.extent().is(1) && loops.size() > 2 ? 2 : 1));
  const bool is_blocked = form.blocks != nullptr || block_axis(planner_.schedule, stage_, form).defined();
  if (loops.empty() || (loops.back().is_static() && !is_blocked)) return;

  // A tile of few rows waits for memory whatever it does, and is served best a short way ahead.
  constexpr int64_t few_rows = 4;
  const int64_t steps = form.blocks != nullptr ? 4 : 16;  // A block takes several steps of its own.
  if (is_blocked || (rows < few_rows && typical_bytes(*weights) > 2 * static_cast<double>(planner_.target.l2_bytes))) {
    nest_.prefetch({.array = weights->outputs[0].array(), .loop = loops.back().axis, .shift = steps});
  } else if (rows >= few_rows && innermost != panel && nest_.has_loop(innermost)) {
    next_panel(weights->outputs[0], loops.back().axis, innermost, tile, rows);
  }
}

/// While the tiles of one panel run, each fetches its share of the next, so that memory is busy all the time.
void Prefetcher::next_panel(const Tensor& panels, const Expr& loop, const Expr& row_tile, const RegisterTile& tile,
                            double rows) {
  const Vectorization& form = planner_.vectorization.at(&stage_);
  const int64_t width = int64_t{tile.vectors} * form.lanes;
  const Shape extents = extents_of(stage_.reduce_axes());
  const Expr depth = product(extents), k = flatten_index(stage_.reduce_axes(), extents);
  const int64_t tiles =
      std::clamp<int64_t>(estimate(row_tile.extent()), 1, static_cast<int64_t>(std::ceil(rows / tile.rows)));
  const int64_t step = (width + tiles - 1) / tiles;
  const Expr share = (minimum(row_tile, tiles - 1) * depth + k) * step;
  for (int64_t part = 0; part < step * form.products; part += Target::cache_line / size_of(panels.dtype()))
    nest_.prefetch({.array = panels.array(), .loop = loop, .offset = (depth - k) * width + share + part});
}

/// A lone row has just come from other cores. Its lines are asked for all at once, or each would stall the tile.
void Prefetcher::lone_row(const Expr& panel) {
  constexpr int64_t most_lines = 32;
  for (const Expr& factor : contraction_factors(stage_).value_or(std::array<Expr, 2>())) {
    if (!factor.defined() || factor.op() != Op::Load || uses_any(factor, planner_.vectorization.at(&stage_).run))
      continue;
    const Stage* source = planner_.schedule.producer(Tensor(factor->array));
    if (source != nullptr && !source->loop_owner().is_root()) continue;
    const int64_t line = Target::cache_line / size_of(factor.dtype()), length = estimate(product(factor->array->shape));
    for (int64_t offset = line; offset < length && length <= most_lines * line; offset += line)
      nest_.prefetch({.array = factor->array, .loop = panel, .offset = offset});
  }
}

void Prefetcher::for_columns() {
  constexpr int64_t most_rows = 64, tiles_ahead = 4;
  const auto first = std::ranges::find_if(nest_.loops, &Loop::reduces);
  if (stage_.reduce_axes().size() != 1 || first->is_static() || first == nest_.loops.begin() || is_ragged(stage_) ||
      typical_count(extents_of(stage_.reduce_axes())) > most_rows ||
      typical_bytes(stage_) < static_cast<double>(planner_.target.l1_bytes))
    return;
  for (const Expr& element : find_all(stage_.formula()->values, Op::Load)) {
    if (find_all(element->args, Op::Load).empty() && typical_count(element->array->shape) >= typical_points(stage_))
      nest_.prefetch({.array = element->array, .loop = first->axis, .along = (first - 1)->axis, .shift = tiles_ahead});
  }
}

void Prefetcher::for_updates(const Expr& updates, const Exprs& row, double row_bytes) {
  constexpr double lines_in_flight = 64;
  const auto distance = static_cast<int64_t>(lines_in_flight * Target::cache_line / row_bytes);
  Tensors tables = stage_.outputs;
  for (const Expr& element : stage_.loads()) {
    if (uses_any(element, row)) add_unique(tables, Tensor(element->array));
  }
  for (const Tensor& table : tables) {
    const bool is_large =
        typical_count(table.shape()) * size_of(table.dtype()) > static_cast<double>(planner_.target.l2_bytes);
    if (distance > 0 && (is_large || !table.size().as_int()))
      nest_.prefetch({.array = table.array(), .loop = updates, .shift = distance});
  }
}

}  // namespace tenfold
