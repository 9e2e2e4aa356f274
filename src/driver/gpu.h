// What the driver does differently for a GPU: the entry function is native code, and the kernels are source.
#pragma once

#include "driver/compilation.h"
#include "runtime/device_code.h"

namespace tenfold {

/// Any target. That of a GPU also describes the plainest CPU of this machine's kind, for the entry function.
Target resolve_target(const std::string& name);
/// Makes the target "cuda" that of the GPU which the model will use, whose driver must fit NVRTC.
void settle_capability(Compilation& c);

/// The part of a finished program that becomes native code.
Program native_part(const Compilation& c);
/// The rest, which is empty for a CPU.
DeviceCode device_code(const Compilation& c);
/// The PTX, after the assembler's report as comments.
std::string ptx_text(Compilation& c);

}  // namespace tenfold
