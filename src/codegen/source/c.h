// A whole model as one C file, which needs only the C library.
#pragma once

#include <span>
#include <string>

#include "loops/program.h"
#include "runtime/signature.h"

namespace tenfold::source {

/// The program has its memory planned, and no arithmetic on 16-bit floats. docs/cli.md describes the file's interface.
std::string c_file(const Program& program, const Signature& signature, std::span<const std::byte> weights);

}  // namespace tenfold::source
