// The hashes that guard artifacts against accidents, though not against attackers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tenfold::runtime {

/// XXH64 with the seed 0, which keeps up with memory.
uint64_t xxh64(std::span<const std::byte> bytes);

/// 64-bit FNV-1a.
uint64_t fnv1a(std::span<const std::byte> bytes);

}  // namespace tenfold::runtime
