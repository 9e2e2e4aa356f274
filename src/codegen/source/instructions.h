// CUDA functions around the instructions that its C++ has no words for.
#pragma once

#include <string>

#include "loops/program.h"

namespace tenfold::source {

/// The definitions that the program's kernels need.
std::string cuda_instructions(const Program& program);

}  // namespace tenfold::source
