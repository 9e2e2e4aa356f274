#include "target/target.h"

#include <unistd.h>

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

Target on_this_machine(Target target) {
  target.cores = runtime::available_cpus();
  // The C library reports 0 where it doesn't know.
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
  return target;
}

}  // namespace tenfold
