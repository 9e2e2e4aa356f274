// Writes the loops of an iteration around a body, with the guards that its tails need. Of a bound loop there is
// only the guard, since its variable has one value in all that a GPU's thread runs.
#pragma once

#include <functional>
#include <span>

#include "loops/statement.h"
#include "schedule/iteration.h"

namespace tenfold {

struct LoopWriter {
  /// Wraps the body of the loop at a level, inside its guards.
  using Decorator = std::function<Block(int level, const std::function<Block()>& body)>;

  const Iteration& iteration;
  /// The guards that the body answers for itself, in the static loops.
  std::function<bool(const Iteration::Guard&)> is_waived = {};
  Decorator decorate = {};

  /// Loops for `levels`, which are in order. Those before the first are in scope already.
  Block write(std::span<const int> levels, const std::function<Block()>& body) const;
};

/// The numbers from `begin` up to `end`.
std::vector<int> levels_between(int begin, int end);

}  // namespace tenfold
