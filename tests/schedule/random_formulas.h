// Random pipelines of formulas, for testing schedules.
#pragma once

#include "helpers/random_graph.h"

namespace tenfold {

/// Its values are whole numbers, so every order of evaluation gives the same result exactly.
RandomGraph random_formulas(Random& random);

}  // namespace tenfold
