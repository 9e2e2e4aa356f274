// Loop programs as text for people.
#pragma once

#include <string>

#include "loops/program.h"

namespace tenfold {

std::string to_string(const Block& block);
std::string to_string(const Program& program);
/// Gives one line for a statement, without the blocks inside it. Each variable keeps its name from line to line.
std::function<std::string(const Statement&)> headline_printer(const Program& program);

/// Equal for kernels that differ only in names.
std::string structure_of(const Kernel& kernel);

}  // namespace tenfold
