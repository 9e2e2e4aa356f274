// Bounds inference: how much of a stage one iteration of a loop around it needs.
#pragma once

#include <unordered_map>

#include "schedule/iteration.h"
#include "schedule/stage.h"

namespace tenfold {

struct Need {
  Region read;      ///< What its readers touch, margins included: the extent of its buffer.
  Region computed;  ///< The part of that which lies within the tensor.
};

/// What one iteration needs of each of `inside`, the stages within it, latest first. `spans` gives the axes of
/// `consumer`, whose loop it is. `scope` lists the variables of that loop and of those around it.
std::unordered_map<const Stage*, Need> infer_needs(const Stage& consumer, const Substitution& spans,
                                                   const std::vector<const Stage*>& inside, const Exprs& scope);

/// An upper bound of `count` that uses no variable of a loop, and is at most `limit`.
Expr capacity_for(const Expr& count, const Expr& limit);
/// The constant bound of a capacity such as min(n, 8), for memory whose size must be known when compiling.
inline Expr constant_if_small(const Expr& capacity) { return capacity->high <= 1 << 16 ? capacity->high : capacity; }

}  // namespace tenfold
