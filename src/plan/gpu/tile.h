// How the blocks and threads of a GPU share out a batch of matrix products.
#pragma once

#include "target/multiply_unit.h"

namespace tenfold::gpu {

/// More terms are added up in stretches, so that the rounding error grows slowly. That takes a second set of sums.
inline constexpr int64_t longest_sum = 1 << 14;

/// The typical sizes of a batch of products.
struct ProductSizes {
  double batch, rows, columns, depth;
  DType factors;     ///< As they lie in shared memory.
  bool are_widened;  ///< Whether they are multiplied in a wider type than that.
  bool are_results_guessed, is_depth_guessed;
  bool may_be_long;  ///< Whether the depth may exceed `longest_sum`.
};

struct Tile {
  int64_t rows, columns, depth;   ///< Of a block, and of one step.
  int64_t own_rows, own_columns;  ///< Of the sums of each thread, or of each set of the unit's threads.
  int64_t slices = 1;             ///< Sets of threads that each sum a part of a step.
  int64_t buffers = 2;            ///< Steps that shared memory holds.
  const MultiplyUnit* unit = nullptr;
  int64_t parts = 1;  ///< Blocks that each sum a part of the depth.

  int64_t threads() const { return rows / own_rows * (columns / own_columns) * slices * (unit ? Gpu::warp : 1); }
};

Tile choose_tile(const ProductSizes& sizes, const Gpu& gpu);

}  // namespace tenfold::gpu
