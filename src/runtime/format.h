// The artifact's file format: a header, the variants with their code, then each variant's weights.
// docs/runtime.md gives it byte by byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/device_code.h"
#include "runtime/signature.h"

namespace tenfold::runtime {

/// The format that is written. All before it are still read.
inline constexpr uint64_t format_version = 4;

/// The largest page size of any supported system, so that weights can be mapped on all.
inline constexpr int64_t weight_alignment = int64_t{64} << 10;

/// A model's code for one kind of machine.
struct Variant {
  std::string cpu;
  std::string architecture;
  std::vector<std::string> features;  ///< That the code needs, by LLVM's names.
  Signature signature;
  std::string elf;
  int64_t weight_offset = 0;  ///< From the start of the artifact.
  int64_t weight_bytes = 0;
  DeviceCode device;
};

struct Layout {
  std::string head;  ///< All that comes before the weights.
  size_t size = 0;   ///< Of the whole artifact.
};

/// Sets each variant's `weight_offset`.
Layout lay_out(std::vector<Variant>& variants);

/// Gives an artifact its checksum, once its weights are in place.
void seal(std::span<std::byte> artifact);

/// Whether `bytes` begin as an artifact does, or are cut short while doing so.
bool looks_like_artifact(std::span<const std::byte> bytes);

/// Refuses what is not an artifact, is cut short, is damaged, or has a newer format.
std::vector<Variant> read_variants(std::span<const std::byte> artifact);

}  // namespace tenfold::runtime
