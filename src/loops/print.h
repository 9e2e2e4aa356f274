// Loop programs as text for people.
#pragma once

#include <string>

#include "loops/program.h"

namespace tenfold {

std::string to_string(const Block& block);
std::string to_string(const Program& program);
/// One line: the statement without the blocks inside it.
std::string headline(const Statement& s);

/// Equal for kernels that differ only in names.
std::string structure_of(const Kernel& kernel);

}  // namespace tenfold
