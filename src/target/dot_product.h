// The instructions that multiply bytes and add several products to each 32-bit lane.
#pragma once

#include "support/lists.h"
#include "target/target.h"

namespace tenfold {

/// The products that one instruction adds to a lane.
inline constexpr int dot_length = 4;

/// Whether the target has such an instruction for its widest vectors. Others take four for the same sums.
inline bool has_dot_product(const Target& target) {
  const bool is_arm = target.architecture == Architecture::AArch64;
  return contains(target.features, is_arm ? "dotprod" : target.vector_bytes == 64 ? "avx512vnni" : "avxvnni");
}

/// The type of bytes that the instruction multiplies with int8.
inline DType partner_of_int8(const Target& target) {
  return target.architecture == Architecture::AArch64 ? DType::Int8 : DType::UInt8;
}

}  // namespace tenfold
