// Runs loops that were written for a CPU, with none bound, on a GPU.
#pragma once

#include "loops/statement.h"
#include "target/target.h"

namespace tenfold {

/// Each iteration of the outermost parallel loops becomes a thread. Serial code around them stays on the host, and any
/// other becomes a kernel of one thread. `nest` is flat.
Block spread_over_threads(const Block& nest, const Gpu& gpu);

}  // namespace tenfold
