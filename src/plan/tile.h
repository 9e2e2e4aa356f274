// Register tiles, and the model of a core that chooses them. The model counts the cycles of one core; its results are
// only ever compared with one another.
#pragma once

#include "plan/steps.h"

namespace tenfold {

struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  double cycles = 0;  ///< For the whole region.
};

/// What regions of one stage cost. A region is given by the typical extent of each of the stage's axes.
class CostModel {
 public:
  CostModel(const Stage& stage, const Vectorization& form, const Target& target);

  /// The quickest tile for a reduction whose lanes are elements of the result. The width is free only if asked.
  RegisterTile fit_registers(const Ints& extents, bool choose_width = false) const;
  /// The time of any stage, with its epilogues, if its data is in cache.
  double cycles(const Ints& extents) const;

  static double results(const Ints& extents);
  double rows(const Ints& extents) const { return along(rows_, extents); }
  double columns(const Ints& extents) const { return along(run_, extents) * run_length_; }
  double result_bytes(const Ints& extents) const { return results(extents) * stored_bytes_; }
  /// The bytes that one row of a register tile reads.
  double row_bytes() const { return depth_ * element_bytes_; }
  /// The bytes of the vectors that all rows of a register tile share: the weights, as a rule.
  double shared_bytes(const Ints& extents) const {
    return shares_ ? results(extents) / rows(extents) * row_bytes() : 0;
  }

 private:
  static double along(const std::vector<int>& axes, const Ints& extents);

  const Target* target_;
  std::vector<int> rows_, run_;  ///< Positions among the stage's axes.
  int lanes_, vectors_, element_bytes_, stored_bytes_;
  bool unpacks_ = false;    ///< Whether each shared vector takes a second register, and a few more hold masks.
  int registers_each_ = 0;  ///< Of one vector of accumulators.
  bool shares_, spans_lines_, is_tiled_, reduces_lanes_;
  double run_length_ = 1;    ///< Of a vector loop along reduction axes.
  double row_overhead_ = 0;  ///< Cycles that finding one row of a tile takes.
  double depth_ = 1;         ///< Updates of each result.
  double update_ = 1;        ///< Instructions of one update, or of one element of a map.
  double loads_ = 0;         ///< And its loads.
  double finish_ = 2;        ///< Instructions that the stage and its epilogues spend on a finished vector.
};

Ints typical_extents(const Stage& stage);

}  // namespace tenfold
