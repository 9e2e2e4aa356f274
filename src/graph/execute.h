// What each primitive does to arrays in memory, one element after another.
#pragma once

#include <vector>

#include "graph/evaluator.h"

namespace tenfold {

// Each fills `results`, which arrive as zeros of the right shapes. `environment` gives dimensions and inputs.

void execute(const Compute& formula, const Evaluator::Environment& environment, std::vector<HostArray>& results);
void execute(const Scatter& scatter, const Evaluator::Environment& environment, std::vector<HostArray>& results);
void execute(const Extern& program, const Evaluator::Environment& environment, std::vector<HostArray>& results);

}  // namespace tenfold
