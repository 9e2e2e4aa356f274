// The loops of each stage: register tiles, vector loops, cache blocks and tasks.
#include <algorithm>
#include <cmath>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "plan/prefetch.h"
#include "plan/tile.h"
#include "plan/vector_axis.h"
#include "support/lists.h"
#include "target/dot_product.h"

namespace tenfold {
namespace {

/// Arranges the loops that compute one region of a stage.
class LoopPlanner {
 public:
  /// `loops` has the loop of each of the stage's axes that is not outside the region. `extents` has their typical
  /// sizes.
  LoopPlanner(const Planner& planner, Stage& stage, LoopNest& nest, Substitution loops, Ints extents, bool is_parallel)
      : planner_(planner),
        target_(planner.target),
        stage_(stage),
        nest_(nest),
        form_(planner.vectorization.at(&stage)),
        model_(stage, form_, target_),
        loops_(std::move(loops)),
        extents_(std::move(extents)),
        is_parallel_(is_parallel) {}

  void arrange() {
    if (stage_.formula() == nullptr) return arrange_scatter();
    if (!stage_.reduces() || !selected_axes(stage_).empty()) return arrange_map();
    has_register_tiles(stage_, form_) ? arrange_register_tiles() : arrange_row_reduction();
  }

  /// The extents of one register tile, once the loops are arranged, along the axes of the stage that is computed in it.
  Ints block_extents() const {
    const Vectorization& inner = planner_.vectorization.at(form_.blocks);
    return mapped(form_.blocks->axes(), [&](const Expr& a) -> int64_t {
      return a == inner.run[0]                               ? tile_.vectors * form_.lanes
             : !inner.rows.empty() && a == inner.rows.back() ? tile_.rows
                                                             : 1;
    });
  }

 private:
  /// The loops of those of `axes` that are inside the region.
  Exprs loops_of(const Exprs& axes) const {
    return mapped(filtered(axes, [&](const Expr& a) { return loops_.contains(a); }),
                  [&](const Expr& a) { return loops_.at(a); });
  }

  /// The result's axes other than `taken`, in the order of memory.
  Exprs other_axes(const Exprs& taken) const {
    const Exprs order = stage_.formula() ? memory_order(planner_, stage_, form_) : stage_.axes();
    return filtered(order, [&](const Expr& a) { return !contains(taken, a); });
  }

  /// They must be adjacent.
  Expr fuse_all(const Exprs& parts) {
    Expr whole = parts[0];
    for (const Expr& part : std::span(parts).subspan(1)) whole = nest_.fuse(whole, part);
    return whole;
  }

  void arrange_map() {
    const Exprs unrolled = selected_axes(stage_);
    const Exprs outer = loops_of(other_axes(joined(form_.run, unrolled)));
    const Exprs run = loops_of(form_.run);
    nest_.reorder(joined(joined(joined(outer, run), stage_.reduce_axes()), loops_of(unrolled)));
    for (const Expr& loop : loops_of(unrolled)) nest_.unroll(loop);
    if (!run.empty()) {
      Expr columns = fuse_all(run);
      // A packed operand is written a panel at a time.
      const auto& dimensions = stage_.layout.dimensions;
      if (const auto panel = std::ranges::find_if(dimensions, [](const auto& d) { return d.divisor > 1; });
          panel != dimensions.end()) {
        const auto [panels, width] = nest_.split(columns, panel->divisor);
        const Exprs batch = loops_of(
            mapped(std::span(dimensions.begin(), panel), [&](const auto& d) { return stage_.axes()[d.axis]; }));
        nest_.reorder(
            joined(joined(batch, {panels}), filtered(outer, [&](const Expr& loop) { return !contains(batch, loop); })));
        columns = width;
      }
      // For dot products, each column has a few neighbours of another axis side by side.
      const bool is_interleaved = !dimensions.empty() && dimensions.back().size == dot_length &&
                                  stage_.axes()[dimensions.back().axis] != form_.run.back();
      const Expr across = unrolled.empty() && !is_interleaved ? transposed_loop() : Expr();
      const bool is_short =
          across.defined() && columns.extent().as_int() && columns.extent()->high < std::min(form_.lanes, 32) / 2;
      Expr lane =
          is_short ? columns : nest_.split(columns, lanes_for(columns, across.defined() ? 1 : chains(columns))).inner;
      if (across.defined()) {
        // A vector spans a few neighbours of each element, so that both sides of the copy move runs.
        const bool scatters = spread_along(offset_of(planner_.schedule, stage_.outputs[0](stage_.axes())),
                                           form_.run.back(), form_.lanes) == Spread::Far;
        const Expr neighbours =
            nest_.split(across, is_short || (scatters && form_.lanes <= 16) ? std::min(form_.lanes, 16) : 4).inner;
        nest_.reorder(joined(other_loops(nest_, {neighbours, lane}), {neighbours, lane}));
        lane = nest_.fuse(neighbours, lane);
      } else if (is_interleaved && loops_.contains(stage_.axes()[dimensions.back().axis])) {
        const Expr bytes = nest_.split(loops_.at(stage_.axes()[dimensions.back().axis]), dimensions.back().size).inner;
        nest_.reorder(joined(other_loops(nest_, {lane, bytes}), {lane, bytes}));
        lane = nest_.fuse(lane, bytes);
      }
      if (stage_.reduces()) nest_.reorder(joined(joined(stage_.reduce_axes(), loops_of(unrolled)), {lane}));
      nest_.vectorize(lane);
    }
    make_tasks();
  }

  /// How many vectors of a map to work on at once. A long chain of arithmetic, as in exp, waits for its own results.
  int64_t chains(const Expr& columns) const {
    constexpr int64_t long_chain = 16, longest_chain = 40;  // Beyond that, the registers run out.
    if (!stage_.is_map() || !stage_.epilogues.empty() || !selected_axes(stage_).empty()) return 1;
    const int64_t length = instruction_count(stage_.formula()->values), vectors = target_.vector_registers / 8;
    const bool fills = (columns.extent() % (vectors * form_.lanes)).is(0);
    return fills && length >= long_chain && length <= longest_chain ? vectors : 1;
  }

  /// If the map transposes its largest input or its result, the loop along which that is contiguous.
  Expr transposed_loop() const {
    const Exprs loads = stage_.loads();
    if (!stage_.is_map() || loads.empty() || !stage_.epilogues.empty()) return {};
    const Expr largest = std::ranges::max(loads, {}, [](const Expr& e) { return typical_count(e->array->shape); });
    for (const Expr& element : {largest, stage_.outputs[0](stage_.axes())}) {
      const Expr offset = offset_of(planner_.schedule, element);
      if (offset->has_load || spread_along(offset, form_.run.back(), form_.lanes) != Spread::Far) continue;
      const Exprs found = loops_of(filtered(other_axes(form_.run), [&](const Expr& a) {
        const auto is_plain = [&](const Expr& e) { return linear_in(offset_of(planner_.schedule, e), a).has_value(); };
        return a.extent()->high >= 4 && spread_along(offset, a, 4) == Spread::Contiguous &&
               std::ranges::all_of(loads, is_plain);
      }));
      if (!found.empty()) return found[0];
    }
    return {};
  }

  void arrange_scatter() {
    arrange_map();
    const Exprs ordered = mapped(filtered(nest_.loops, [](const Loop& loop) { return loop.ordered; }),
                                 [](const Loop& loop) { return loop.axis; });
    const auto is_parallel = [](const Loop& loop) { return loop.kind == LoopKind::Parallel; };
    const Exprs row = filtered(stage_.axes(), [&](const Expr& a) { return !contains(ordered, a); });
    const double row_bytes = typical_count(extents_of(row)) * size_of(stage_.outputs[0].dtype());
    if (ordered.empty() || std::ranges::any_of(nest_.loops, is_parallel) || row_bytes < Target::cache_line) return;

    nest_.reorder(joined(ordered, other_loops(nest_, ordered)));
    const Expr updates = fuse_all(ordered);
    // Every task scans all updates, which takes about as long as a quarter of a cache line of one.
    nest_.partition(updates, static_cast<int64_t>(4 * row_bytes / Target::cache_line));

    constexpr int64_t short_row = 8;
    if (const Loop& vectors = nest_.loops.end()[-2];
        !vectors.ordered && vectors.kind == LoopKind::Serial && vectors.axis.extent()->high <= short_row)
      nest_.unroll(Expr(vectors.axis));

    Prefetcher(planner_, stage_, nest_).for_updates(updates, row, row_bytes);
  }

  /// The lanes of `vectors` vectors, or the least power of two that covers a shorter loop.
  int64_t lanes_for(const Expr& loop, int64_t vectors) const {
    return static_cast<int64_t>(
        std::bit_ceil<uint64_t>(std::clamp<int64_t>(loop.extent()->high, 1, vectors * form_.lanes)));
  }

  void arrange_row_reduction() {
    const Exprs across = filtered(stage_.reduce_axes(), [&](const Expr& k) { return !contains(form_.run, k); });
    nest_.reorder(joined(joined(loops_of(other_axes({})), across), form_.run));
    if (!form_.run.empty()) {
      // Several vectors of partial results hide the latency of an update, where the row is long enough to fill them.
      const Expr row = fuse_all(form_.run);
      const int64_t vectors = (estimate(row.extent()) + form_.lanes - 1) / form_.lanes;
      int registers = 0;  // Of one chain.
      for (const Tensor& output : stage_.outputs)
        registers += size_of(output.dtype()) / size_of(stage_.outputs[0].dtype());
      const int64_t chains = stage_.outputs.size() > 1 && 16 * registers > target_.vector_registers ? 2 : 4;
      const bool fills =
          vectors >= 4 * chains || (vectors >= 2 * chains && vectors % chains == 0 && row.extent().as_int());
      nest_.vectorize(nest_.split(row, lanes_for(row, fills ? chains : 1)).inner);
    }
    block_long_sum(256);
    make_tasks();
  }

  /// Adds up at most about `steps` terms in a row.
  void block_long_sum(int64_t steps) {
    const Compute& formula = *stage_.formula();
    if (formula.reducer->combined[0].op() != Op::Add || !is_float(formula.values[0].dtype())) return;
    int64_t inside = 1;
    for (const Loop& loop : std::vector(nest_.loops.rbegin(), nest_.loops.rend())) {
      if (!loop.reduces || loop.is_static()) continue;
      const int64_t extent = loop.axis.extent()->high;
      if (extent > 4 * steps / inside)
        return void(nest_.accumulate_in_blocks(nest_.split(loop.axis, std::max<int64_t>(steps / inside, 1)).outer));
      inside *= std::max<int64_t>(extent, 1);
    }
  }

  void arrange_register_tiles() {
    const Exprs rows = form_.spans_lines || form_.rows.empty() ? form_.rows : Exprs{form_.rows.back()};
    const Exprs batch = loops_of(other_axes(joined(rows, form_.run)));
    const Exprs row_parts = loops_of(rows);
    nest_.reorder(joined(joined(joined(batch, row_parts), loops_of(form_.run)), stage_.reduce_axes()));
    const Expr columns = fuse_all(loops_of(form_.run));
    const int64_t lanes = form_.shares ? form_.lanes : lanes_for(columns, 1);
    const auto [panel, in_panel] = nest_.split(columns, lanes * form_.vectors);
    const auto [vector, lane] = nest_.split(in_panel, lanes);

    const RegisterTile tile = model_.fit_registers(extents_);
    Exprs outer = {panel};
    Exprs inner = {vector, lane};
    if (!row_parts.empty()) {
      const auto [row_tile, row] = nest_.split(fuse_all(row_parts), tile.rows);
      outer = order_tiles(row_tile, panel, tile);
      inner.insert(inner.begin(), row);
    }
    const Exprs unrolled(inner.begin(), inner.end() - 1);
    Exprs depth = stage_.reduce_axes();
    if (form_.products > 1) {
      // The code generator makes one instruction of this loop.
      const auto [words, bytes] = nest_.split(depth.back(), form_.products);
      depth.back() = words;
      inner.insert(inner.end() - 1, bytes);
    }
    nest_.reorder(joined(joined(joined(batch, outer), depth), inner));
    for (const Expr& loop : unrolled) nest_.unroll(loop);
    nest_.vectorize(lane);
    tile_ = tile;

    if (form_.blocks == nullptr) unroll_short_loops(depth);
    if (form_.blocks == nullptr) block_long_sum(contraction_factors(stage_) ? 4096 : 256);
    make_tasks();
    if (!form_.shares && row_parts.empty()) Prefetcher(planner_, stage_, nest_).for_columns();
    if (form_.shares) Prefetcher(planner_, stage_, nest_).for_tiles(panel, outer.back(), tile, model_.rows(extents_));
  }

  /// The taps of a small window, and a handful of channels, cost more as loops than as code.
  void unroll_short_loops(const Exprs& depth) {
    constexpr int64_t most_updates = 200, shortest_loop = 8;
    const Exprs unpacking = unpacking_axes(stage_);
    int64_t updates = int64_t{tile_.rows} * tile_.vectors;
    for (auto k = depth.rbegin(); k != depth.rend() && k->extent().as_int(); ++k) {
      const int64_t extent = k->extent()->integer;
      updates *= extent;
      if ((extent >= shortest_loop || updates > most_updates) && !contains(unpacking, *k)) break;
      nest_.unroll(*k);
    }
  }

  /// Each row of tiles reads all the panels, and each panel all the rows. What is read again must stay in cache.
  Exprs order_tiles(const Expr& row_tile, const Expr& panel, const RegisterTile& tile) {
    if (!form_.shares) return {row_tile, panel};
    const double row_bytes = model_.row_bytes();
    const double weights = model_.shared_bytes(extents_), budget = static_cast<double>(target_.l2_bytes) / 2;
    const Stage* packed = packed_operand(planner_.schedule, stage_);
    const bool is_batched = weights > row_bytes * model_.columns(extents_) && packed != nullptr && packed->folded;
    if (!is_batched && row_bytes * model_.columns(extents_) <= budget &&
        (model_.columns(extents_) <= model_.rows(extents_) || weights <= static_cast<double>(target_.l1_bytes)))
      return {row_tile, panel};

    // A block of rows is long enough to hide the time that its panels take to arrive from memory. Where there is a
    // block for each core, a core keeps its rows from one kernel to the next, and takes little from the others' caches.
    const double hiding_rows = 3 * target_.vector_bytes * target_.vector_units / Target::memory_bytes_per_cycle;
    const auto least = static_cast<int64_t>(std::ceil(hiding_rows / tile.rows));
    const auto most = std::max(4 * least, static_cast<int64_t>(budget / row_bytes / tile.rows));
    const Expr& tiles = row_tile.extent();
    if (!is_parallel_ && model_.rows(extents_) <= static_cast<double>(2 * most * tile.rows)) return {panel, row_tile};
    const Expr shares = maximum(minimum(tiles / least, is_batched ? 1 : target_.cores), 1);
    const Expr blocks = round_up(maximum(ceil_div(tiles, most), 1), shares);
    if (blocks.is(1)) return {panel, row_tile};
    const auto [block, in_block] = nest_.split(row_tile, is_parallel_ ? maximum(ceil_div(tiles, blocks), 1) : most);
    return {block, panel, in_block};
  }

  /// Makes the outer loops parallel, and leaves each task enough work to hide the cost of finding its indices.
  void make_tasks() {
    if (!is_parallel_) return;
    constexpr double least_cycles = 600;
    const auto is_free = [](const Loop& loop) {
      return !loop.reduces && !loop.ordered && loop.kind == LoopKind::Serial;
    };
    Exprs outer = mapped(std::span(nest_.loops.begin(), std::ranges::find_if_not(nest_.loops, is_free)),
                         [](const Loop& loop) { return loop.axis; });
    const double total = model_.cycles(extents_);
    double cycles = total / typical_count(extents_of(outer));
    // Sizes that are only a guess may turn out large, so the outermost loop stays, for the runtime to share or not.
    const bool is_guess = !product(extents_of(outer)).as_int();
    while (!outer.empty() && cycles < least_cycles) {
      const auto factor = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least_cycles / cycles) + 1));
      const Expr extent = outer.back().extent();
      if (extent->high > 2 * factor && (outer.size() == 1 || estimate(extent) > 2 * factor)) {
        outer.back() = nest_.split(outer.back(), factor).outer;
        break;
      }
      if (is_guess && outer.size() == 1 && extent.as_int()) break;
      cycles *= typical_count({extent});
      outer.pop_back();
    }
    for (const Expr& loop : outer) nest_.parallel(loop);
  }

  const Planner& planner_;
  const Target& target_;
  Stage& stage_;
  LoopNest& nest_;
  const Vectorization& form_;
  CostModel model_;
  Substitution loops_;
  Ints extents_;
  bool is_parallel_;
  RegisterTile tile_;
};

Substitution own_loops(const Stage& stage) { return pair_up(stage.axes(), stage.axes()); }

/// Scratch rows end on whole vectors, so that their loads need no mask, unless vectors run on from row to row.
void round_scratch_rows(const Planner& planner, Stage& stage) {
  const Vectorization& form = planner.vectorization.at(&stage);
  for (Stage* part : joined({&stage}, stage.epilogues)) {
    Layout layout = part->layout;
    if (layout.dimensions.empty() || part->shape()[layout.dimensions.back().axis]->high < form.lanes / 2) continue;
    layout.dimensions.back().multiple = form.reduces || form.run.size() > 1 ? 1 : form.lanes;
    part->store_as(layout);
  }
}

/// For a stage whose own loops cover its region, which has `extents`.
void arrange_whole(const Planner& planner, Stage& stage, Ints extents, bool is_parallel) {
  const Vectorization& form = planner.vectorization.at(&stage);
  const auto arrange_if = [&](const Expr& condition, const Ints& typical) {
    const auto nest_of = [&](Stage& owner) -> LoopNest& {
      return proven(condition) ? owner : owner.specialize(condition);
    };
    LoopPlanner loops(planner, stage, nest_of(stage), own_loops(stage), typical, is_parallel);
    loops.arrange();
    if (Stage* blocks = form.blocks)
      LoopPlanner(planner, *blocks, nest_of(*blocks), own_loops(*blocks), loops.block_extents(), false).arrange();
  };
  const Expr rows = product(extents_of(form.rows));
  if (form.shares && !rows.as_int() && !has_few_or_many_rows(form) &&
      has_narrow_weights(planner.schedule, stage, form)) {
    // A decoder's one row would be bound by the arithmetic of a whole tile, and not by memory.
    Ints one = extents;
    for (const Expr& a : form.rows) one[position(stage.axes(), a)] = 1;
    if (!proven(rows <= 1)) arrange_if(rows <= 1, one);
  }
  if (has_few_or_many_rows(form)) {
    const Expr are_few = rows <= 2 * estimate(rows);
    if (proven(are_few)) return arrange_if(are_few, extents);
    arrange_if(are_few, extents);
    // A small batch would leave much of the tallest tile empty, so it gets lower ones where those fit it better.
    constexpr int64_t small_batch = 8;
    const CostModel model(stage, form, planner.target);
    Ints some = extents;
    some[position(stage.axes(), form.rows[0])] *= small_batch;
    extents[position(stage.axes(), form.rows[0])] *= many_rows;
    const int64_t low = model.fit_registers(some).rows, tall = model.fit_registers(extents).rows;
    const Expr wastes_less = 11 * round_up(rows, low) < 10 * round_up(rows, tall);
    if (low < tall && proven(wastes_less)) return arrange_if(wastes_less, some);
    if (low < tall) arrange_if(wastes_less, some);
  }
  arrange_if(boolean(true), extents);
}

void arrange_group(const Planner& planner, Stage& anchor, const Group& group) {
  Exprs tiles = group.outer;
  Substitution inside = own_loops(anchor);
  for (const Expr& a : tiles) inside.erase(a);
  if (group.block > 1) {
    // Where the length is only a guess, the blocks shrink so that they come out even among the cores.
    const Expr& length = tiles.back().extent();
    const bool is_guess =
        !length.as_int() && 16 * planner.target.cores * group.block > typical_count(extents_of(tiles));
    const Expr even = ceil_div(length, round_up(maximum(ceil_div(length, group.block), 1), planner.target.cores));
    const auto [blocks, in_block] =
        anchor.split(tiles.back(), is_guess ? minimum(maximum(even, 1), group.block) : group.block);
    inside[std::exchange(tiles.back(), blocks)] = in_block;
  }
  anchor.reorder(joined(tiles, other_loops(anchor, tiles)));
  for (const Expr& loop : tiles) anchor.parallel(loop);

  for (const auto& [stage, extents] : group.members) {
    if (stage != &anchor) planner.schedule.compute_at(*stage, anchor, tiles.back());
  }
  for (const auto& [stage, extents] : group.members) {
    if (stage == &anchor) {
      LoopPlanner(planner, anchor, anchor, inside, extents, false).arrange();
      continue;
    }
    arrange_whole(planner, *stage, extents, false);
    round_scratch_rows(planner, *stage);
  }
}

}  // namespace

void arrange_loops(Planner& planner) {
  for (Stage* stage : planner.free_stages()) {
    if (planner.groups.contains(stage)) arrange_group(planner, *stage, planner.groups[stage]);
  }
  for (Stage* stage : planner.free_stages()) {
    if (!stage->is_root() || !planner.vectorization.contains(stage) || planner.groups.contains(stage)) continue;
    arrange_whole(planner, *stage, typical_extents(*stage), true);
    if (Stage* blocks = planner.vectorization[stage].blocks) round_scratch_rows(planner, *blocks);
  }
}

}  // namespace tenfold
