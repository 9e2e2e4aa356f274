// What a machine offers. Every size in a schedule is derived from these few numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace tenfold {

enum class Architecture : uint8_t { X86_64, AArch64 };

enum class GpuApi : uint8_t { OpenCL, Cuda };

struct Gpu {
  GpuApi api = GpuApi::OpenCL;
  int capability = 0;                        ///< CUDA's, as in 90 for sm_90; 0 if the target's name gives none.
  int multiprocessors = 64;                  ///< Expected. Tiles shrink until there is a block for each.
  int64_t shared_bytes = int64_t{32} << 10;  ///< What a block may declare. OpenCL promises no more than this.

  static constexpr int warp = 32;
  static constexpr int max_threads = 1024;  ///< Of a block.
  static constexpr int access_bytes = 16;   ///< The widest load or store of one thread.
  static constexpr int least_copied_bytes = 4;

  /// Whether a thread can start a copy to shared memory, of `least_copied_bytes` to `access_bytes`, and go on.
  bool copies_alone() const { return capability >= 80; }
  /// Whether one instruction converts between float32 and this 16-bit type.
  bool converts(DType half) const { return api == GpuApi::Cuda && (half == DType::Float16 || capability >= 80); }
};

struct Target {
  std::string cpu;  ///< LLVM's name for it, or a GPU target's name.
  Architecture architecture = Architecture::X86_64;
  std::vector<std::string> features;  ///< The instruction sets that code may use, by LLVM's names.

  int vector_bytes = 16;
  int vector_registers = 16;
  int vector_units = 2;  ///< Multiply-adds of whole vectors that start in one cycle, and likewise loads.
  bool has_fma = false;
  bool has_masks = false;                 ///< Whether a masked load or store is as quick as a plain one.
  int64_t l1_bytes = int64_t{32} << 10;   ///< Data cache of one core.
  int64_t l2_bytes = int64_t{512} << 10;  ///< Of one core.

  int cores = 8;  ///< Expected. It shapes tiles, so that work divides evenly, but never results.

  std::optional<Gpu> gpu = {};  ///< If set, kernels run there, and the numbers above mean nothing for them.

  static constexpr int cache_line = 64;
  /// What one core streams from memory. Servers range from 4 to 9.
  static constexpr double memory_bytes_per_cycle = 7;

  int lanes(DType dtype) const { return vector_bytes / size_of(dtype); }
  /// Whether an expansion's filter, "cpu", "gpu", a target's name or nothing, admits this target.
  /// "cuda" admits each CUDA target.
  bool matches(std::string_view filter) const;
};

/// The target with these instruction sets, and the caches that are usual beside them.
Target describe_cpu(std::string cpu, Architecture architecture, std::vector<std::string> features);
/// The target "opencl", "cuda" or "cuda-smNN", or nothing for any other name.
std::optional<Target> describe_gpu(std::string_view name);
Gpu describe_cuda(int capability);
/// `target` with the caches and cores of this machine.
Target on_this_machine(Target target);

}  // namespace tenfold
