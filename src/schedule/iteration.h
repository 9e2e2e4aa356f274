// A loop nest made concrete for one region of its stage: a variable for each loop, and each axis in terms of those.
#pragma once

#include <unordered_map>

#include "expr/walk.h"
#include "schedule/loop_nest.h"

namespace tenfold {

/// The indices [low, low + count).
struct Range {
  Expr low, count;
};
using Region = std::vector<Range>;

Region whole_region(const Shape& shape);

/// A GPU thread's number in its block. It stands for the variable of the kernel's Threads loop, until that is made.
const Expr& thread_index();

/// Where a split doesn't divide, a serial inner loop is cut short. Any other loop runs on, under a guard.
class Iteration {
 public:
  struct Level : Loop {
    Expr var;  ///< Its extent is the loop's, and may use the variables of outer loops.
  };
  /// A point exists only if `value < limit`.
  struct Guard {
    Expr axis, value, limit;
    std::vector<int> levels;  ///< The loops that make up `value`.
  };

  /// `region` is of `axes`. The reduction axes run over their whole extents.
  Iteration(LoopNest nest, const Exprs& axes, const Region& region, const Exprs& reduce_axes);

  /// Each of the formula's axes. Those in `clamped`, which are axes of guards, stop at their last index.
  Substitution values(const Exprs& clamped = {}) const;
  /// The same, with other values for some of the axes that are or were loops.
  Substitution values_with(const Substitution& given) const;
  /// The same, with a new axis for whatever the loops inside `level` cover wholly, which keeps intervals exact.
  Substitution spans(int level) const;
  /// From each axis that is or was a loop to its place in the region, in terms of the loops' variables.
  const Substitution& variables() const { return values_; }

  const LoopNest& nest() const { return nest_; }
  /// The loops of one kind that are bound, x first.
  std::vector<Level> bound_levels(LoopKind kind) const;
  /// How many threads the loops are bound to. Any more that the block has are idle in them.
  int64_t threads() const;

  std::vector<Level> levels;
  std::vector<Guard> guards;

 private:
  /// The relations that made an axis and that consumed it; null for one of the formula's axes, and for a loop.
  using Relation = std::variant<Split, Fusion>;
  const Relation* origin(const Expr& axis) const;
  const Relation* fate(const Expr& axis) const;
  std::vector<int> levels_of(const Expr& axis) const;
  bool is_cut_short(const Split& split) const;
  /// Whether the threads of its inner part cover all of a region, however that is cut at the tensor's end.
  bool is_one_round(const Split& split);
  /// Whether a fusion divides by the extent of this axis or of a part of it, which should then stay constant.
  bool is_radix(const Expr& axis) const;

  const Expr& extent(const Expr& axis);
  const Expr& local_value(const Expr& axis);
  /// Computes an axis from the loops. `adjust` may replace the value of each axis on the way.
  Expr compose(const Expr& axis, const std::function<Expr(const Expr& axis, const Expr& value)>& adjust) const;
  Substitution compose_all(const std::function<Expr(const Expr&, const Expr&)>& adjust) const;

  LoopNest nest_;
  Exprs axes_, reduce_axes_;
  Region region_;
  Substitution extents_, values_;
};

}  // namespace tenfold
