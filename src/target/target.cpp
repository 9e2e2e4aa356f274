#include "target/target.h"

#include <unistd.h>

#include <charconv>

#include "runtime/cpu.h"
#include "support/lists.h"

namespace tenfold {

Target describe_cpu(std::string cpu, Architecture architecture, std::vector<std::string> features) {
  Target target{std::move(cpu), architecture, std::move(features)};
  const auto has = [&](std::string_view feature) { return contains(target.features, feature); };
  const bool arm = architecture == Architecture::AArch64;
  target.vector_bytes = has("avx512f") ? 64 : has("avx") ? 32 : 16;
  target.vector_registers = arm || has("avx512f") ? 32 : 16;
  if (target.cpu == "znver4") target.vector_units = 1;  // It runs a vector as two halves.
  target.has_fma = arm || has("fma");
  target.has_masks = has("avx512f");
  if (arm) target.l1_bytes = int64_t{64} << 10;
  if (arm || has("avx512f")) target.l2_bytes = int64_t{1} << 20;
  return target;
}

std::optional<Target> describe_gpu(std::string_view name) {
  if (name == "opencl") return Target{.cpu = std::string(name), .gpu = Gpu{}};

  int capability = 0;
  if (constexpr std::string_view prefix = "cuda-sm"; name.starts_with(prefix)) {
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + prefix.size(), end, capability).ptr != end || capability <= 0) return {};
  } else if (name != "cuda") {
    return {};
  }
  return Target{.cpu = std::string(name), .gpu = describe_cuda(capability)};
}

Gpu describe_cuda(int capability) {
  // Of the usual GPU for serving in each generation: T4, A100, A10, L40S, H100, B200 and RTX PRO 6000.
  constexpr std::pair<int, int> multiprocessors[] = {{0, 40},   {80, 108},  {86, 72},  {89, 142},
                                                     {90, 132}, {100, 148}, {120, 188}};
  Gpu gpu{.api = GpuApi::Cuda, .capability = capability};
  for (const auto& [first, count] : multiprocessors) {
    if (capability >= first) gpu.multiprocessors = count;
  }
  // The most that all later GPUs allow too, since they may be given the same artifact.
  gpu.shared_bytes = int64_t{capability >= 80 ? 99 : 48} << 10;
  return gpu;
}

bool Target::matches(std::string_view filter) const {
  const bool is_cuda = gpu && gpu->api == GpuApi::Cuda;
  return filter.empty() || filter == cpu || filter == (gpu ? "gpu" : "cpu") || (is_cuda && filter == "cuda");
}

Target on_this_machine(Target target) {
  target.cores = runtime::available_cpus();
  // The C library reports 0 where it doesn't know.
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
  return target;
}

}  // namespace tenfold
