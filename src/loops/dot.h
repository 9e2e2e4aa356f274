// Loop programs as pictures, for Graphviz.
#pragma once

#include <string>

#include "loops/program.h"
#include "runtime/signature.h"

namespace tenfold {

/// The entry function and each kernel are clusters, and so is each body within them. Every statement has an id. A
/// kernel's title lists the stages that it fuses, from `steps`.
std::string to_dot(const Program& program, const std::vector<StepSpec>& steps);

/// One line of a quoted label, cut short after `longest` bytes: exporters write names of any length.
std::string dot_line(std::string_view text, size_t longest = 60);

}  // namespace tenfold
