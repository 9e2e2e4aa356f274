// A model's kernels as one file of OpenCL C or CUDA, which includes nothing.
#pragma once

#include "loops/program.h"
#include "runtime/device_code.h"
#include "target/target.h"

namespace tenfold::source {

/// The source is the result's `text`. The program has no math functions or arithmetic on 16-bit floats left, and has
/// been through `widen_accesses`.
DeviceCode gpu_file(const Program& program, GpuApi api);

}  // namespace tenfold::source
