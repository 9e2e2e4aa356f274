// The loops that `tensorize` gave to a multiply unit, as one statement.
#pragma once

#include "graph/tensor.h"
#include "loops/statement.h"
#include "schedule/iteration.h"
#include "target/target.h"

namespace tenfold {

/// Adds the products of the unit's loops to the accumulators, which begin at the element `first`.
Block write_multiply(const Compute& formula, const Iteration& iteration, const Expr& first);

/// Refuses a unit that the GPU lacks, and factors that do not lie as it reads them. The loads must be flat by now.
void require_readable(const Multiply& multiply, const std::vector<ArrayRef>& shared, const Gpu& gpu);

}  // namespace tenfold
