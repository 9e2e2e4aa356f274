// The loops of one stage, and the primitives that reshape them. Loops are named by axes: those of the formula at first,
// then the ones that `split` and `fuse` return.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "expr/expr.h"
#include "loops/statement.h"

namespace tenfold {

struct Loop {
  Expr axis;
  LoopKind kind = LoopKind::Serial;
  bool reduces = false;
  bool ordered = false;   ///< Its iterations may write one element, as a scatter's do, so their order matters.
  bool restarts = false;  ///< Each iteration reduces from the identity, and is then combined with the others.

  int64_t parts = 1;    ///< Tasks that share out the destination of an ordered loop.
  int dimension = 0;    ///< Of a bound loop: 0 for x, 1 for y and 2 for z.
  int64_t buffers = 1;  ///< The iterations for which shared memory holds the stages that are computed at this loop.

  bool operator==(const Loop&) const = default;
  /// Whether it belongs to a register tile.
  bool is_static() const { return kind == LoopKind::Unrolled || kind == LoopKind::Vector; }
  bool is_bound() const { return kind == LoopKind::Grid || kind == LoopKind::Threads; }
  /// "serial", "unrolled", "block.x" and so on.
  std::string mode() const;
};

/// whole = outer * factor + inner
struct Split {
  Expr whole, outer, inner, factor;
};

/// whole = outer * extent(inner) + inner
struct Fusion {
  Expr outer, inner, whole;
};

/// At the start of each iteration of `loop`, fetch what the stage will read of `array` once `shift` is added to
/// `along`, and `offset` elements further on in memory.
struct PrefetchHint {
  ArrayRef array;
  Expr loop, along, shift = 0, offset = 0;
};

/// The loops, as they were before `tensorize` split them, whose products a unit computes.
struct Tensorization {
  const MultiplyUnit* unit;
  Expr rows, columns, depth;
};

class LoopNest {
 public:
  struct Parts {
    Expr outer, inner;
  };

  /// `factor` need not divide the extent, and may use dimensions.
  Parts split(const Expr& axis, const Expr& factor);
  /// Joins two adjacent loops into one.
  Expr fuse(const Expr& outer, const Expr& inner);
  /// Puts these loops in this order, in the places that they hold between them.
  LoopNest& reorder(const Exprs& axes);
  /// Lanes of a reduction axis keep partial results, which are combined at the end.
  LoopNest& vectorize(const Expr& axis);
  LoopNest& unroll(const Expr& axis);
  LoopNest& parallel(const Expr& axis);
  /// Gives each iteration to a block or a thread of a GPU. `place` is "block.x", "thread.y" or the like; threads that
  /// are neighbours in x run side by side. Those of a reduction axis keep partial results, and combine them at the end.
  LoopNest& bind(const Expr& axis, std::string_view place);
  /// Runs a scatter's one ordered loop, which must be outermost, in tasks that each own a part of the destination.
  LoopNest& partition(const Expr& axis, int64_t parts);
  /// Reduces each iteration of a reduction loop on its own, so that the rounding error of a long sum grows slowly.
  LoopNest& accumulate_in_blocks(const Expr& axis);
  LoopNest& prefetch(PrefetchHint hint);
  /// Keeps `buffers` iterations' worth of the stages that a loop computes in shared memory, and fills those ahead.
  LoopNest& pipeline(const Expr& axis, int64_t buffers);
  /// Gives three loops of constant extent, which become the innermost, to a multiply unit. Its threads are thread.x.
  LoopNest& tensorize(std::string_view unit, const Expr& rows, const Expr& columns, const Expr& depth);

  /// Forgets the reduction loops, once another stage has taken over that work.
  void drop_reduction_loops();

  /// The place of a loop, or an error that lists the loops.
  int position_of(const Expr& axis) const;
  bool has_loop(const Expr& axis) const;
  bool has_loop(LoopKind kind) const;

  std::string name;
  std::vector<Loop> loops;  ///< Outermost first.
  std::vector<std::variant<Split, Fusion>> relations;
  std::vector<PrefetchHint> prefetches;
  std::optional<Tensorization> tensorization;

 private:
  Loop& serial_loop(const Expr& axis, std::string_view action);
  void require_independent(const Loop& loop, std::string_view manner) const;
  LoopNest& make_static(const Expr& axis, LoopKind kind, std::string_view action, int64_t limit);
};

}  // namespace tenfold
