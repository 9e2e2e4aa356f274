// The steps of planning, in the order that `plan` takes them, and the decisions that pass from one to the next.
#pragma once

#include <unordered_map>

#include "schedule/schedule.h"
#include "target/target.h"

namespace tenfold {

/// How a stage uses vectors.
struct Vectorization {
  Exprs run;             ///< The axes, outermost first, that are fused into the vector loop. Empty for scalar code.
  int lanes = 1;         ///< Of one vector.
  bool reduces = false;  ///< Whether those are reduction axes.

  // For a reduction whose lanes are elements of the result:
  Exprs rows;                ///< The axes, outermost first, whose fusion gives the rows of its register tile.
  bool shares = false;       ///< Whether all rows read the same vectors, as in a matrix product.
  bool spans_lines = false;  ///< Whether a tile runs over all of `rows`, and not just along the last.
  int vectors = 1;           ///< The width of the tile.
  int products = 1;          ///< That one instruction adds to a lane.
  Stage* blocks = nullptr;   ///< A contraction that is computed within the tile, once for each step of the reduction.
};

/// Whether the stage is a reduction whose lanes are elements of the result, and whose tile is the planner's to size.
bool has_register_tiles(const Stage& stage, const Vectorization& form);

/// Stages that run together, one tile of the last of them at a time.
struct Group {
  Exprs outer;    ///< The anchor's axes that are tiled, outermost first. A tile has one index of each but the last.
  int64_t block;  ///< The number of indices that a tile has of the last.
  /// The anchor and the stages inside it, with the typical extent of each of their axes in one tile.
  std::vector<std::pair<Stage*, Ints>> members;
};

/// Enough rows to fill register tiles with little waste.
inline constexpr int64_t many_rows = 24;

/// Whether the rows of a register tile are few as a rule, but may be many. Such a stage gets code for each case.
bool has_few_or_many_rows(const Vectorization& form);

struct Planner {
  Schedule& schedule;
  const Target& target;
  std::unordered_map<const Stage*, Vectorization> vectorization;
  std::unordered_map<const Stage*, Group> groups;  ///< By anchor.

  /// The stages that the planner may change.
  std::vector<Stage*> free_stages() const;
};

/// Marks what can be computed at compile time, and inlines index maps and the maps that are cheaper to repeat.
void inline_stages(Planner& planner);
/// Gives long reductions with few results a stage of partial results.
void factor_reductions(Planner& planner);
/// Leaves only plain loads in the inner loops of contractions and windows.
void simplify_operands(Planner& planner);
/// The kernel whose epilogue a map should be, if any: the last that it reads. Moves its small operands ahead of that.
Stage* prepare_host(Schedule& schedule, Stage& stage);
/// Chooses each stage's vector axis and layout, packs operands, and makes epilogues.
void choose_layouts(Planner& planner);
/// Finds the chains of stages that are quicker a tile at a time.
void form_groups(Planner& planner);
/// Tiles, vectorizes and parallelizes each stage.
void arrange_loops(Planner& planner);

}  // namespace tenfold
