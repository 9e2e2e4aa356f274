// Register tiles, and the model of a core that chooses them. The model counts cycles of one core that can issue two
// vector operations and two loads at once, as nearly all can; its results are only ever compared with one another.
#pragma once

#include "plan/steps.h"

namespace tenfold {

struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  double cycles = 0;  ///< For the whole region.
};

/// The quickest tile for a region of a reduction whose lanes are elements of the result. `extents` has the typical
/// extent of each of the stage's axes. The width is free only while `choose_width` is set.
RegisterTile fit_registers(const Stage& stage, const Vectorization& form, const Ints& extents, const Target& target,
                           bool choose_width = false);

/// The time that a region of any stage takes, with its epilogues, if its data is in cache.
double cycles_for(const Stage& stage, const Vectorization& form, const Ints& extents, const Target& target);

Ints typical_extents(const Stage& stage);
/// The product of the extents of `axes`.
double extent_along(const Stage& stage, const Ints& extents, const Exprs& axes);

}  // namespace tenfold
