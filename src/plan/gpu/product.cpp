// Any contraction as a batch of matrix products. Its axes are flattened into a batch, rows, columns and a depth, so a
// convolution's windows are gathered while a tile is loaded, and never stored. The matrices are padded with zeros to
// whole tiles, so the inner loops test nothing.
#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/formula.h"
#include "plan/access.h"
#include "plan/gpu/steps.h"
#include "plan/gpu/tile.h"
#include "plan/gpu/walk.h"
#include "plan/narrow.h"
#include "support/lists.h"

namespace tenfold::gpu {
namespace {

/// One factor, with the axes of the result that only it depends on.
struct Side {
  Expr factor;
  Exprs axes;
  Expr stored = factor;  ///< What shared memory holds: the factor, or the 16 bits that it widens.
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

/// Tensor cores take both factors in 16 bits.
void keep_halves(Product& product, const Gpu& gpu) {
  const Expr left = half_within(product.rows.factor), right = half_within(product.columns.factor);
  if (left.defined() && right.defined() && left.dtype() == right.dtype() && has_multiply_unit(gpu))
    std::tie(product.rows.stored, product.columns.stored) = std::pair(left, right);
}

ProductSizes sizes_of(const Product& product) {
  const Exprs results = joined(joined(product.batch, product.rows.axes), product.columns.axes);
  const Expr depth = points_of(product.depth);
  return {.batch = typical_size(product.batch),
          .rows = typical_size(product.rows.axes),
          .columns = typical_size(product.columns.axes),
          .depth = typical_size(product.depth),
          .factors = product.rows.stored.dtype(),
          .are_widened = product.rows.stored != product.rows.factor,
          .are_results_guessed = !points_of(results).as_int(),
          .is_depth_guessed = !depth.as_int(),
          .may_be_long = depth->high > longest_sum};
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
      const DType dtype = factors[0].dtype();
      const Exprs shared = {cast(dtype, left(i[0], k, i[1])), cast(dtype, right(i[0], k, i[2]))};
      return sum(substitute(stage_.formula()->values[0], pair_up(factors, shared)), {k});
    };
    const Tensor sums = compute({batch_ * tile_.parts, left.dim(2), right.dim(2)}, element, stage_.name + ".tiles");
    for (Stage* added : schedule_.restate(stage_, rest_of(sums))) added->folded = contains(packed_, added->outputs[0]);

    Stage& tiles = schedule_[sums];
    const Expr step = arrange_sums(tiles, left);
    arrange_loading(schedule_[left], product_.rows, tile_.rows);
    arrange_loading(schedule_[right], product_.columns, tile_.columns);
    for (const Tensor& operand : {left, right}) schedule_.compute_at(schedule_[operand], tiles, step);
    schedule_.stages();
  }

 private:
  bool is_packed(const Side& side) const {
    return side.stored.op() == Op::Load && reads_only_constants(schedule_, side.stored) &&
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
      return select(exists, substitute(side.stored, place), constant(side.stored.dtype(), 0));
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
    const auto part = [&](const Expr& number) {
      return sums(flat(product_.batch) * tile_.parts + number, flat(product_.rows.axes), flat(product_.columns.axes));
    };
    // A map can join the kernel that reads it, such as a layer norm's.
    constexpr int64_t most_written_out = 16;
    if (tile_.parts > most_written_out) {
      const Expr number = reduce_axis(tile_.parts, "part");
      return {formula.axes, {part(number)}, formula.reducer, {number}, formula.where, formula.init};
    }
    Expr total = part(0);
    for (int64_t number = 1; number < tile_.parts; ++number) total = total + part(number);
    return {formula.axes, {formula.init.empty() ? total : formula.init[0] + total}};
  }

  /// Returns the loop over the steps of the depth.
  Expr arrange_sums(Stage& sums, const Tensor& left) const {
    const Exprs axes = sums.axes();
    const auto [row_block, row] = sums.split(axes[1], tile_.rows);
    const auto [column_block, column] = sums.split(axes[2], tile_.columns);
    auto [step, k] = sums.split(sums.reduce_axes()[0], tile_.depth);
    sums.reorder({row_block, column_block, step, row, column, k});
    if (part_->high > longest_sum) {
      const auto [stretch, in_stretch] = sums.split(step, longest_sum / 4 / tile_.depth);
      sums.accumulate_in_blocks(stretch);
      step = in_stretch;
    }
    sums.pipeline(step, tile_.buffers);
    sums.bind(axes[0], "block.z").bind(row_block, "block.y").bind(column_block, "block.x");
    tile_.unit != nullptr ? give_to_units(sums, row, column, k) : give_to_threads(sums, left, row, column, k);
    return step;
  }

  void give_to_units(Stage& sums, const Expr& row, const Expr& column, const Expr& k) const {
    const auto [down, own_row] = sums.split(row, tile_.own_rows);
    const auto [across, own_column] = sums.split(column, tile_.own_columns);
    sums.bind(down, "thread.z").bind(across, "thread.y").tensorize(tile_.unit->name, own_row, own_column, k);
  }

  /// A thread's sums lie in runs, so that a warp reads consecutive vectors of shared memory. Each four threads have a
  /// square of two by two such runs: shared memory serves vectors twice as fast where neighbours read them in pairs.
  void give_to_threads(Stage& sums, const Tensor& left, const Expr& rows, const Expr& columns,
                       const Expr& depth) const {
    struct Cut {
      Expr run, thread, element;
    };
    const auto cut = [&](const Expr& whole, int64_t of_thread, int64_t length) {
      const auto [run, in_run] = sums.split(whole, whole.extent() / of_thread * length);
      const auto [thread, element] = sums.split(in_run, length);
      return Cut{run, thread, element};
    };
    const bool reads_along_depth = is_stored_along_depth(product_.rows);
    const Cut row = cut(rows, tile_.own_rows, reads_along_depth ? 1 : std::min(tile_.own_rows, quad));
    const Cut column = cut(columns, tile_.own_columns, std::min(tile_.own_columns, quad));
    const auto [pair, in_pair] = sums.split(row.thread, 2);
    const auto [slice, in_slice] = sums.split(depth, tile_.depth / tile_.slices);
    const auto [k, in_read] = sums.split(in_slice, reads_along_depth ? quad : 1);
    sums.reorder({slice, pair, column.thread, in_pair, k, row.run, row.element, in_read, column.run, column.element});
    sums.bind(sums.fuse(sums.fuse(pair, column.thread), in_pair), "thread.x").bind(slice, "thread.y");
    sums.unroll(k).unroll(row.run).unroll(row.element).unroll(in_read).unroll(column.run).vectorize(column.element);
    if (!reads_along_depth) return;
    Stage& read = schedule_.cache_read(left, {&sums});
    read.vectorize(read.split(read.axes()[1], quad).inner);
    schedule_.compute_at(read, sums, row.element);
  }

  /// Whether consecutive values of the axis read adjacent elements of the factor.
  bool is_run(const Side& side, const Expr& a) const {
    const Expr element = dominant_load({side.stored}, joined(side.axes, product_.depth));
    return a.extent()->high >= quad && stride_along(schedule_, element, a) == 1;
  }
  bool lies_along_depth(const Side& side) const { return !is_packed(side) && is_run(side, product_.depth.back()); }
  /// A unit reads its factors either way. A thread needs its columns side by side.
  bool is_stored_along_depth(const Side& side) const {
    return lies_along_depth(side) && (tile_.unit != nullptr || &side == &product_.rows);
  }

  /// How many elements a thread loads at once.
  int64_t lanes_for(const Side& side, int64_t width) const {
    const Expr& inner = lies_along_depth(side) ? product_.depth.back() : side.axes.back();
    if (!is_packed(side) && !is_run(side, inner)) return 1;
    int64_t lanes = Gpu::access_bytes / std::max(size_of(side.stored.dtype()), 2);
    while (lanes > 1 && !is_packed(side) && !(inner.extent() % lanes).is(0)) lanes /= 2;
    return std::min(lanes, width);
  }

  /// All threads load a tile together, along whichever way the factor lies.
  void arrange_loading(Stage& operand, const Side& side, int64_t width) const {
    const int64_t lanes = lanes_for(side, width);
    const Expr k = operand.split(operand.axes()[1], tile_.depth).inner,
               x = operand.split(operand.axes()[2], width).inner;
    const Expr elements = fuse_inward(operand, lies_along_depth(side) ? Exprs{x, k} : Exprs{k, x});
    const auto [vectors, lane] = operand.split(elements, lanes);
    const auto [round, thread] = operand.split(vectors, tile_.threads());
    operand.unroll(round).bind(thread, "thread.x");
    if (lanes > 1) operand.vectorize(lane);

    Layout layout = Layout::permuted(is_stored_along_depth(side) ? std::vector{0, 2, 1} : std::vector{0, 1, 2});
    if (tile_.unit == nullptr) {
      // Threads that go down a column of the tile would otherwise all meet in one bank.
      layout.dimensions.back().padding = lies_along_depth(side) ? quad : 0;
    } else if (!lies_along_depth(side) && width > MultiplyUnit::panel) {
      layout.cut_into_panels(MultiplyUnit::panel, 1);
    }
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
  std::optional<Product> product = as_product(planner.schedule, stage);
  if (!product) return;
  keep_halves(*product, *planner.target.gpu);
  ProductPlanner(planner.schedule, stage, *product, choose_tile(sizes_of(*product), *planner.target.gpu)).plan();
}

}  // namespace tenfold::gpu
