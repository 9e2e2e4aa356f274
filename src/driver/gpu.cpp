#include "driver/gpu.h"

#include <sstream>

#include "codegen/llvm/backend.h"
#include "codegen/nvrtc/nvrtc.h"
#include "codegen/source/gpu.h"
#include "runtime/cpu.h"
#include "runtime/gpu/device.h"
#include "support/fail.h"

namespace tenfold {
namespace {

nvrtc::Compiled compile_cuda(const Compilation& c, const std::string& source) {
  c.progress.report("code for " + c.target.cpu);
  return nvrtc::Compiler(c.options.package_folders, c.target.gpu->capability).compile(source);
}

}  // namespace

Target resolve_target(const std::string& name) {
  std::optional<Target> target = describe_gpu(name);
  if (!target) return native::resolve_target(name);
  const bool is_x86 = runtime::host_architecture == "x86_64";
  target->architecture = is_x86 ? Architecture::X86_64 : Architecture::AArch64;
  target->features =
      is_x86 ? native::resolve_target("x86-64-v2").features : std::vector<std::string>{"fp-armv8", "neon"};
  return *target;
}

void settle_capability(Compilation& c) {
  if (!c.target.gpu || c.target.gpu->api != GpuApi::Cuda || c.target.gpu->capability != 0) return;
  try {
    const auto [capability, multiprocessors] = runtime::ask_cuda_about(c.options.device);
    c.target.gpu = describe_cuda(capability);
    c.target.gpu->multiprocessors = multiprocessors;
  } catch (const Unsupported& error) {
    fail<Unsupported>("{}; to compile without a GPU, name one, as in the target cuda-sm90", error.what());
  }
  nvrtc::Compiler(c.options.package_folders, c.target.gpu->capability).require_that_driver_loads();
  c.target.cpu = fmt::format("cuda-sm{}", c.target.gpu->capability);
}

Program native_part(const Compilation& c) {
  Program program = c.lowered->program;
  if (c.target.gpu) program.kernels.clear();
  return program;
}

DeviceCode device_code(const Compilation& c) {
  if (!c.target.gpu) return {};
  DeviceCode code = source::gpu_file(c.lowered->program, c.target.gpu->api);
  if (c.target.gpu->api == GpuApi::OpenCL) return code;
  nvrtc::Compiled compiled = compile_cuda(c, code.text);
  code.text = std::move(compiled.ptx);
  code.binary = std::move(compiled.cubin);
  return code;
}

std::string ptx_text(Compilation& c) {
  const nvrtc::Compiled compiled = compile_cuda(c, source::gpu_file(c.lowered->program, c.target.gpu->api).text);
  std::string text, line;
  for (std::istringstream log(compiled.log); std::getline(log, line);) text += "// " + line + "\n";
  return text + compiled.ptx;
}

}  // namespace tenfold
