// Native code through LLVM. This header is all that the rest of the compiler sees of it.
#pragma once

#include <string>

#include "loops/program.h"
#include "target/target.h"

namespace tenfold::native {

/// "host", or one of LLVM's names for an x86-64 or AArch64 CPU.
Target resolve_target(const std::string& name);

/// An ELF shared object that exports `abi::entry_name` and imports nothing. The program has no unrolled loops, math
/// functions or arithmetic on 16-bit floats left. `report` hears now and then, on this thread, what share is done, and
/// may throw.
std::string compile(const Program& program, const Target& target, const std::function<void(double)>& report = {});

/// The same code as optimised LLVM IR, and as assembly.
std::string llvm_text(const Program& program, const Target& target);
std::string assembly_text(const Program& program, const Target& target);

}  // namespace tenfold::native
