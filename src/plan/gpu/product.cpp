// Any contraction as a batch of matrix products. Its axes are flattened into a batch, rows, columns and a depth, so a
// convolution's windows are gathered while a tile is loaded, and never stored. The matrices are padded with zeros to
// whole tiles, so the inner loops test nothing.
#include <algorithm>
#include <cmath>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/formula.h"
#include "plan/access.h"
#include "plan/gpu/steps.h"
#include "plan/gpu/walk.h"
#include "support/lists.h"

namespace tenfold::gpu {
namespace {

/// One factor, with the axes of the result that only it depends on.
struct Side {
  Expr factor;
  Exprs axes;
};

struct Product {
  Side rows, columns;
  Exprs batch, depth;
};

Expr points_of(const Exprs& axes) { return product(extents_of(axes)); }
double typical_size(const Exprs& axes) { return typical_count(extents_of(axes)); }

std::optional<Product> as_product(const Schedule& schedule, const Stage& stage) {
  const auto factors = contraction_factors(stage);
  if (!factors || !proven(stage.formula()->where)) return {};
  const Reducer& reducer = *stage.formula()->reducer;
  if (reducer.combined[0] != reducer.left[0] + reducer.right[0]) return {};
  if (!can_cache(stage, (*factors)[0]) || !can_cache(stage, (*factors)[1])) return {};

  Product made{{(*factors)[0]}, {(*factors)[1]}};
  const Exprs axes = long_axes(stage.axes());
  // Columns are innermost in the result: a convolution's channels, unless the caller says how it lies.
  const bool are_rows_fixed = reads_only_constants(schedule, made.rows.factor);
  if (stage.is_output ? !uses(made.columns.factor, axes.back()) : are_rows_fixed) std::swap(made.rows, made.columns);
  for (const Expr& a : axes)
    (!uses(made.columns.factor, a) ? made.rows.axes
     : uses(made.rows.factor, a)   ? made.batch
                                   : made.columns.axes)
        .push_back(a);

  // Weights are packed in whatever order suits the other factor.
  const Side& leader = reads_only_constants(schedule, made.rows.factor) ? made.columns : made.rows;
  made.depth = long_axes(stage.reduce_axes());
  made.depth = by_stride(schedule, dominant_load({leader.factor}, joined(axes, made.depth)), made.depth);

  constexpr int64_t least = 8;  // With less to share, the caches do as well.
  const auto is_small = [](const Exprs& some) { return points_of(some)->high < least; };
  if (is_small(made.rows.axes) || is_small(made.columns.axes) || is_small(made.depth)) return {};
  return made;
}

struct Tile {
  int64_t rows, columns, depth;         ///< Of a block.
  int64_t thread_rows, thread_columns;  ///< Of the accumulators of each of its threads.
  int64_t parts = 1;                    ///< Blocks that each sum a part of the depth.

  int64_t threads() const { return rows / thread_rows * (columns / thread_columns); }
};

/// From a multiprocessor that starts 128 multiply-adds in a cycle, and has 64K registers. Only the ratios matter.
/// The product has `growth` times its typical number of rows.
double cycles(const Product& product, double growth, const Tile& tile, const Gpu& gpu) {
  constexpr double multiply_adds = 128, registers = 65536, other_registers = 56;
  constexpr double latency = 600, launch = 4000, elements_per_cycle = 6;  // The last is one's share of the L2 cache.
  const auto count = [](double size, int64_t each) { return std::ceil(size / static_cast<double>(each)); };
  const double results = typical_size(product.batch) * count(growth * typical_size(product.rows.axes), tile.rows) *
                         count(typical_size(product.columns.axes), tile.columns);
  const double blocks = count(results * static_cast<double>(tile.parts), gpu.multiprocessors);
  const double steps = count(typical_size(product.depth), tile.depth * tile.parts);

  // Each load from shared memory takes the place of about two multiply-adds.
  const auto sums = static_cast<double>(tile.thread_rows * tile.thread_columns);
  const auto threads = static_cast<double>(tile.threads()), depth = static_cast<double>(tile.depth);
  const double work =
      threads * depth * (sums + 2 * static_cast<double>(tile.thread_rows + tile.thread_columns)) / multiply_adds;
  const double traffic = static_cast<double>(tile.rows + tile.columns) * depth / elements_per_cycle;
  const double waves = std::ceil(blocks / std::floor(registers / threads / (sums + other_registers)));
  const double stores = blocks * sums * threads / elements_per_cycle;
  return steps * std::max(blocks * std::max(work, traffic), waves * latency) + 2 * waves * latency +
         (tile.parts > 1 ? launch + 2 * stores : stores);
}

Tile choose_tile(const Product& product, const Gpu& gpu) {
  constexpr Tile tiles[] = {{128, 128, 8, 8, 8}, {128, 64, 16, 8, 4}, {64, 128, 16, 4, 8}, {64, 64, 16, 4, 4},
                            {32, 64, 16, 4, 4},  {32, 64, 32, 4, 4},  {64, 32, 16, 4, 4},  {32, 32, 32, 2, 4},
                            {16, 64, 16, 2, 4},  {64, 16, 16, 2, 4},  {16, 32, 32, 1, 4},  {16, 32, 64, 1, 4}};
  constexpr int64_t most_parts = 256;
  std::vector<Tile> candidates;
  for (Tile tile : tiles) {
    // Wide elements take two registers, and leave room for only the smaller tiles.
    if (size_of(product.rows.factor.dtype()) > 4 && tile.thread_rows * tile.thread_columns > quad * quad) continue;
    for (; tile.parts <= most_parts; tile.parts += std::max<int64_t>(tile.parts / 3, 1)) candidates.push_back(tile);
  }
  const auto least_cycles = [&](double growth) {
    return std::ranges::min(mapped(candidates, [&](const Tile& tile) { return cycles(product, growth, tile, gpu); }));
  };
  // Sizes that are only a guess may turn out far larger, and the one tile should lose little in either case.
  const double growth =
      (points_of(product.batch) * points_of(product.rows.axes) * points_of(product.columns.axes)).as_int() ? 1 : 64;
  const double if_typical = least_cycles(1), if_large = least_cycles(growth);
  return std::ranges::min(candidates, {}, [&](const Tile& tile) {
    return cycles(product, 1, tile, gpu) / if_typical + cycles(product, growth, tile, gpu) / if_large;
  });
}

class ProductPlanner {
 public:
  ProductPlanner(Schedule& schedule, Stage& stage, Product product, const Tile& tile)
      : schedule_(schedule),
        stage_(stage),
        product_(std::move(product)),
        tile_(tile),
        batch_(points_of(product_.batch)),
        part_(ceil_div(points_of(product_.depth), tile.depth * tile.parts) * tile.depth) {}

  void plan() {
    const Tensor left = operand(product_.rows, tile_.rows), right = operand(product_.columns, tile_.columns);
    const Expr k = reduce_axis(part_);
    const auto element = [&](const Index& i) {
      const Exprs factors = {product_.rows.factor, product_.columns.factor};
      return sum(substitute(stage_.formula()->values[0], pair_up(factors, {left(i[0], k, i[1]), right(i[0], k, i[2])})),
                 {k});
    };
    const Tensor sums = compute({batch_ * tile_.parts, left.dim(2), right.dim(2)}, element, stage_.name + ".tiles");
    for (Stage* added : schedule_.restate(stage_, rest_of(sums))) added->folded = contains(packed_, added->outputs[0]);

    Stage& tiles = schedule_[sums];
    const Expr step = arrange_sums(tiles);
    arrange_loading(schedule_[left], product_.rows, tile_.rows);
    arrange_loading(schedule_[right], product_.columns, tile_.columns);
    for (const Tensor& operand : {left, right}) schedule_.compute_at(schedule_[operand], tiles, step);
    schedule_.stages();
  }

 private:
  bool is_packed(const Side& side) const {
    return side.factor.op() == Op::Load && reads_only_constants(schedule_, side.factor) &&
           (batch_ * points_of(side.axes) * part_).as_int();
  }

  /// The factor as [batch and part, depth within the part, rows or columns].
  Tensor operand(const Side& side, int64_t width) {
    const Expr extent = round_up(points_of(side.axes), width);
    std::function<Expr(const Index&)> matrix = [&](const Index& i) {
      Substitution place;
      Expr exists = boolean(true);
      for (size_t d = 0; const Exprs& axes : {product_.batch, product_.depth, side.axes}) {
        place.merge(pair_up(axes, unflatten_index(i[d], extents_of(axes))));
        exists = exists & (i[d++] < points_of(axes));
      }
      return select(exists, substitute(side.factor, place), constant(side.factor.dtype(), 0));
    };
    if (is_packed(side)) matrix = packed_.emplace_back(compute({batch_, part_ * tile_.parts, extent}, matrix, "pack"));
    const auto in_part = [&](const Index& i) {
      return matrix({i[0] / tile_.parts, i[0] % tile_.parts * part_ + i[1], i[2]});
    };
    return compute({batch_ * tile_.parts, part_, extent}, in_part, stage_.name + ".shared");
  }

  /// What is left for the stage itself to do.
  Compute rest_of(const Tensor& sums) const {
    const Compute& formula = *stage_.formula();
    const auto flat = [](const Exprs& axes) { return flatten_index(axes, extents_of(axes)); };
    const Expr part = reduce_axis(tile_.parts, "part");
    const Expr total =
        sums(flat(product_.batch) * tile_.parts + part, flat(product_.rows.axes), flat(product_.columns.axes));
    if (tile_.parts > 1) return {formula.axes, {total}, formula.reducer, {part}, formula.where, formula.init};
    return {formula.axes, {formula.init.empty() ? total : formula.init[0] + total}};
  }

  /// A thread's accumulators lie in runs of up to four, so that a warp reads consecutive vectors of shared memory.
  /// Returns the loop over the steps of the depth.
  Expr arrange_sums(Stage& sums) const {
    struct Cut {
      Expr block, run, thread, element;
    };
    const auto cut = [&](const Expr& whole, int64_t of_block, int64_t of_thread) {
      const int64_t length = std::min(of_thread, quad);
      const auto [block, in_block] = sums.split(whole, of_block);
      const auto [run, in_run] = sums.split(in_block, of_block / of_thread * length);
      const auto [thread, element] = sums.split(in_run, length);
      return Cut{block, run, thread, element};
    };
    const Exprs axes = sums.axes();
    const Cut row = cut(axes[1], tile_.rows, tile_.thread_rows),
              column = cut(axes[2], tile_.columns, tile_.thread_columns);
    const auto [step, k] = sums.split(sums.reduce_axes()[0], tile_.depth);
    sums.reorder({row.block, column.block, step, row.thread, column.thread, k, row.run, row.element, column.run,
                  column.element});
    sums.bind(axes[0], "block.z").bind(row.block, "block.y").bind(column.block, "block.x");
    sums.bind(row.thread, "thread.y").bind(column.thread, "thread.x");
    sums.unroll(k).unroll(row.run).unroll(row.element).unroll(column.run).vectorize(column.element);
    return step;
  }

  /// All threads load a tile together, along whichever way the factor lies.
  void arrange_loading(Stage& operand, const Side& side, int64_t width) const {
    const Expr element = dominant_load({side.factor}, joined(side.axes, product_.depth));
    const auto is_run = [&](const Expr& a) {
      return a.extent()->high >= quad && stride_along(schedule_, element, a) == 1;
    };
    const bool along_depth = !is_packed(side) && is_run(product_.depth.back());
    const Expr& inner = along_depth ? product_.depth.back() : side.axes.back();
    const bool is_aligned = is_packed(side) || (is_run(inner) && (inner.extent() % quad).is(0));
    const int64_t lanes = is_aligned ? std::clamp<int64_t>(width * tile_.depth / tile_.threads(), 1, quad) : 1;

    const Expr k = operand.split(operand.axes()[1], tile_.depth).inner,
               x = operand.split(operand.axes()[2], width).inner;
    const auto [vectors, lane] = operand.split(fuse_inward(operand, along_depth ? Exprs{x, k} : Exprs{k, x}), lanes);
    const auto [round, thread] = operand.split(vectors, tile_.threads());
    operand.unroll(round).bind(thread, "thread.x");
    if (lanes > 1) operand.vectorize(lane);

    // Threads that store down a column of the tile would otherwise all meet in one bank.
    Layout layout = operand.layout;
    layout.dimensions.back().padding = along_depth ? quad : 0;
    operand.store_as(layout);
  }

  Schedule& schedule_;
  Stage& stage_;
  Product product_;
  Tile tile_;
  Expr batch_, part_;
  Tensors packed_;
};

}  // namespace

void tile_product(Planner& planner, Stage& stage) {
  if (const auto product = as_product(planner.schedule, stage))
    ProductPlanner(planner.schedule, stage, *product, choose_tile(*product, *planner.target.gpu)).plan();
}

}  // namespace tenfold::gpu
