// The instructions with which the threads of a warp multiply matrices together: tensor cores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "support/dtype.h"
#include "target/target.h"

namespace tenfold {

/// One step adds the product of a `rows` x `depth` and a `depth` x `columns` matrix to sums in the threads' registers.
/// The factors are float16 or bfloat16 in shared memory, and the sums float32. Of each 16 rows, the warp's thread `t`
/// has the rows t / 4 and t / 4 + 8, and of each 8 columns it has 2 (t % 4) and the next.
struct MultiplyUnit {
  std::string_view name;
  int64_t rows, columns, depth;
  int64_t most_columns;  ///< Of all the steps that one warp takes.
  int first_capability;
  double rate;  ///< Multiply-adds of a multiprocessor in a cycle. An H100 peaks at 4,096.

  /// Elements that lie side by side in a line of shared memory, which spans all banks.
  static constexpr int64_t panel = 64;

  bool is_in(const Gpu& gpu) const { return gpu.capability >= first_capability; }
};

/// By the names of their PTX instructions.
inline constexpr MultiplyUnit multiply_units[] = {
    {"mma", 16, 16, 16, 256, 80, 2400},
};

inline bool has_multiply_unit(const Gpu& gpu) {
  return std::ranges::any_of(multiply_units, [&](const MultiplyUnit& unit) { return unit.is_in(gpu); });
}

}  // namespace tenfold
