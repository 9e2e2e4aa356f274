// CUDA functions around the instructions that its C++ has no words for.
#pragma once

#include <string>

#include "loops/program.h"

namespace tenfold::source {

/// The definitions that the program's kernels need.
std::string cuda_instructions(const Program& program);

/// Whether the kernels have code that only the GPU's own generation can run, beside code for all later ones.
bool has_own_generation_code(const Program& program);

/// The arguments, in angle brackets, that select a `start_product` for the statement.
std::string form_of(const Multiply& multiply);
/// Whether the factor's elements lie side by side along the depth.
bool lies_along_depth(const Multiply& multiply, const Expr& factor);

}  // namespace tenfold::source
