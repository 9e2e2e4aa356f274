// A whole model as loops: one entry function that checks shapes, places buffers and launches kernels.
#pragma once

#include <string>
#include <vector>

#include "loops/statement.h"

namespace tenfold {

/// The body of a parallel loop. It sees nothing but its parameters, so many launches can share it.
struct Kernel {
  std::string name;
  std::vector<ArrayRef> arrays;  ///< None overlaps another that is written.
  Exprs scalars;
  Expr task;
  Block body;
};

/// All arrays in a program are one-dimensional.
struct Program {
  Block body;
  std::vector<Kernel> kernels;
  int64_t growing_blocks = 0;  ///< How many the body uses.
};

}  // namespace tenfold
