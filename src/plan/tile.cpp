#include "plan/tile.h"

#include <algorithm>
#include <cmath>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "support/lists.h"

namespace tenfold {
namespace {

constexpr double issue_width = 2;
constexpr double latency = 4;  ///< Of one update of an accumulator.
constexpr double l2_bytes_per_cycle = 32;
constexpr double tile_overhead = 20;  ///< Entering and leaving the loops of a tile.
constexpr int most_rows = 12;         ///< Each may need a register for its address.

/// The cycles that the stage and its epilogues spend on one finished vector.
double finishing_cycles(const Stage& stage) {
  double instructions = 2;
  for (const Stage* epilogue : stage.epilogues) {
    instructions += static_cast<double>(instruction_count(epilogue->formula()->values) + std::ssize(epilogue->inputs));
  }
  return instructions / issue_width;
}

double update_instructions(const Stage& stage) {
  const Compute& formula = *stage.formula();
  if (contraction_factors(stage)) return 1;
  return static_cast<double>(
      instruction_count(formula.reducer ? joined(formula.values, formula.reducer->combined) : formula.values));
}

}  // namespace

Ints typical_extents(const Stage& stage) {
  return mapped(stage.axes(), [](const Expr& a) { return std::max<int64_t>(estimate(a.extent()), 1); });
}

double extent_along(const Stage& stage, const Ints& extents, const Exprs& axes) {
  const Exprs own = stage.axes();
  double count = 1;
  for (const Expr& a : axes)
    count *= contains(own, a) ? static_cast<double>(extents[position(own, a)]) : typical_count({a.extent()});
  return count;
}

RegisterTile fit_registers(const Stage& stage, const Vectorization& form, const Ints& extents, const Target& target,
                           bool choose_width) {
  const double rows = extent_along(stage, extents, form.rows);
  const double columns = extent_along(stage, extents, form.run);
  const double others = extent_along(stage, extents, stage.axes()) / rows / columns;
  const double depth = typical_count(extents_of(stage.reduce_axes()));
  const double update = update_instructions(stage);
  const double finish = finishing_cycles(stage);
  int registers_each = 0;
  for (const Tensor& output : stage.outputs)
    registers_each += std::max(form.lanes * size_of(output.dtype()) / target.vector_bytes, 1);

  RegisterTile best{.cycles = INFINITY};
  for (int v = choose_width ? 1 : form.vectors; v <= (choose_width ? 8 : form.vectors); ++v) {
    for (int r = 1; r <= (form.rows.empty() ? 1 : most_rows); ++r) {
      // Shared vectors stay in registers across the rows. In a window, each row's input does, for its neighbours.
      const int operands = form.shares ? std::min(v, r) + (target.has_fma ? 1 : 2) : r * v + 3;
      if (r * v * registers_each + operands > target.vector_registers && r * v > 1 && !(r == 1 && !choose_width)) break;
      const double loads = form.shares ? r + v : (form.rows.empty() ? 1 : 0.5) * r * v + v;
      const double streaming = v * target.vector_bytes / l2_bytes_per_cycle;
      const double step =
          std::max({r * v * update / issue_width, loads / issue_width, streaming, latency}) + 0.1 * loads;
      const double tiles = others * std::ceil(rows / r) * std::ceil(columns / (v * form.lanes));
      const double cycles = tiles * (depth * step + r * v * finish + tile_overhead);
      if (cycles < best.cycles) best = {r, v, cycles};
    }
  }
  return best;
}

double cycles_for(const Stage& stage, const Vectorization& form, const Ints& extents, const Target& target) {
  if (stage.reduces() && !form.reduces && !form.run.empty()) return fit_registers(stage, form, extents, target).cycles;
  const double length = extent_along(stage, extents, form.run);
  const double results = extent_along(stage, extents, stage.axes());
  const double vectors =
      results * typical_count(extents_of(stage.reduce_axes())) / length * std::ceil(length / form.lanes);
  const double copies = typical_count(extents_of(selected_axes(stage)));
  const double step = (update_instructions(stage) + static_cast<double>(stage.loads().size())) / issue_width / copies;
  return vectors * step +
         (form.reduces ? results * (tile_overhead + finishing_cycles(stage)) : vectors * finishing_cycles(stage));
}

}  // namespace tenfold
