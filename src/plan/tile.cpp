#include "plan/tile.h"

#include <algorithm>
#include <cmath>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/cost.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "support/lists.h"
#include "target/dot_product.h"

namespace tenfold {
namespace {

constexpr double latency = 4;  ///< Of one update of an accumulator.
constexpr double l2_bytes_per_cycle = 32;
constexpr double tile_overhead = 20;  ///< Entering and leaving the loops of a tile.
constexpr int most_rows = 12;         ///< Each may need a register for its address.

}  // namespace

Ints typical_extents(const Stage& stage) {
  return mapped(stage.axes(), [](const Expr& a) { return std::max<int64_t>(estimate(a.extent()), 1); });
}

CostModel::CostModel(const Stage& stage, const Vectorization& form, const Target& target)
    : target_(&target),
      lanes_(form.lanes),
      vectors_(form.vectors),
      element_bytes_(size_of(stage.outputs[0].dtype())),
      stored_bytes_(stored_size(stage)),
      shares_(form.shares),
      spans_lines_(form.spans_lines),
      is_tiled_(has_register_tiles(stage, form)),
      reduces_lanes_(form.reduces) {
  const auto place = [&](const Expr& a) { return position(stage.axes(), a); };
  rows_ = mapped(form.rows, place);
  form.reduces ? void(run_length_ = typical_count(extents_of(form.run))) : void(run_ = mapped(form.run, place));
  if (form.spans_lines) row_overhead_ = form.rows.back().extent().as_int() ? 3 : 15;
  for (const Tensor& output : stage.outputs)
    registers_each_ += std::max(form.lanes * size_of(output.dtype()) / target.vector_bytes, 1);
  for (const Stage* epilogue : stage.epilogues)
    finish_ += static_cast<double>(instruction_count(epilogue->formula()->values) + std::ssize(epilogue->inputs));

  const Exprs work = stage.formula() ? usual_work(*stage.formula()) : stage.expressions();
  const double copies = typical_count(extents_of(selected_axes(stage)));
  loads_ = static_cast<double>(find_all(work, Op::Load).size()) / copies;
  if (stage.reduces() && !is_fallback(*stage.formula())) {
    const Stage& inner = form.blocks != nullptr ? *form.blocks : stage;
    const bool has_dots = form.products > 1 || (form.blocks != nullptr && multiplies_bytes(inner));
    depth_ = typical_points(inner) / typical_count(stage.shape()) / (has_dots ? dot_length : 1);
    if (has_dots && !has_dot_product(target)) update_ = 4;
    unpacks_ = update_ > 1 || !unpacking_axes(inner).empty();
    if (contraction_factors(inner)) return;
  }
  update_ = static_cast<double>(instruction_count(work)) / copies;
}

double CostModel::along(const std::vector<int>& axes, const Ints& extents) {
  double count = 1;
  for (const int d : axes) count *= static_cast<double>(extents[d]);
  return count;
}

double CostModel::results(const Ints& extents) {
  double count = 1;
  for (const int64_t extent : extents) count *= static_cast<double>(extent);
  return count;
}

RegisterTile CostModel::fit_registers(const Ints& extents, bool choose_width) const {
  const double height = spans_lines_ || rows_.empty() ? rows(extents) : static_cast<double>(extents[rows_.back()]),
               width = columns(extents);
  const double others = results(extents) / height / width;
  const double units = target_->vector_units;

  RegisterTile best{.cycles = INFINITY};
  for (int v = choose_width ? 1 : vectors_; v <= (choose_width ? 8 : vectors_); ++v) {
    for (int r = 1; r <= (rows_.empty() ? 1 : most_rows); ++r) {
      // Shared vectors stay in registers across the rows. In a window, each row's input does, for its neighbours.
      const int operands = shares_ ? (r > 1 ? v : 1) + (unpacks_ ? v + 3 : target_->has_fma ? 1 : 2) : r * v + 3;
      const bool is_least = r == 1 && (v == 1 || !choose_width);
      if (r * v * registers_each_ + operands > target_->vector_registers && !is_least) break;
      const double loads = shares_ ? r + v : (rows_.empty() ? 1 : 0.5) * r * v + v;
      // A panel is read again for each row of tiles, from L2 if it fits there beside the next.
      const bool fits =
          height <= r || 2.5 * depth_ * v * target_->vector_bytes <= static_cast<double>(target_->l2_bytes);
      const double streaming =
          v * target_->vector_bytes / (fits ? l2_bytes_per_cycle : 2 * Target::memory_bytes_per_cycle);
      const double step = std::max({r * v * update_ / units, loads / units, streaming, latency}) + 0.2 * loads / units;
      const double tiles = others * std::ceil(height / r) * std::ceil(width / (v * lanes_));
      const double cycles = tiles * (depth_ * step + r * (v * finish_ / units + row_overhead_) + tile_overhead);
      if (cycles < best.cycles) best = {r, v, cycles};
    }
  }
  return best;
}

double CostModel::cycles(const Ints& extents) const {
  if (is_tiled_) return fit_registers(extents).cycles;
  const double length = columns(extents), count = results(extents), units = target_->vector_units;
  const double vectors = count * depth_ / length * std::ceil(length / lanes_);
  return vectors * (update_ + loads_) / units +
         (reduces_lanes_ ? count * (tile_overhead + finish_ / units) : vectors / depth_ * finish_ / units);
}

}  // namespace tenfold
