// What a stage fetches ahead of time, once its loops are arranged.
#pragma once

#include "plan/tile.h"

namespace tenfold {

/// The operand that is packed whole for a stage, if any.
const Stage* packed_operand(const Schedule& schedule, const Stage& stage);

class Prefetcher {
 public:
  Prefetcher(const Planner& planner, const Stage& stage, LoopNest& nest)
      : planner_(planner), stage_(stage), nest_(nest) {}

  /// For register tiles that share their vectors. `innermost` is the last loop around a tile, and `rows` are typical.
  void for_tiles(const Expr& panel, const Expr& innermost, const RegisterTile& tile, double rows);
  /// For a reduction down the columns of a few long rows, which are more streams than the hardware follows.
  void for_columns();
  /// For a scatter, whose rows the hardware can't foresee.
  void for_updates(const Expr& updates, const Exprs& row, double row_bytes);

 private:
  void next_panel(const Tensor& panels, const Expr& loop, const Expr& row_tile, const RegisterTile& tile, double rows);
  void lone_row(const Expr& panel);

  const Planner& planner_;
  const Stage& stage_;
  LoopNest& nest_;
};

}  // namespace tenfold
