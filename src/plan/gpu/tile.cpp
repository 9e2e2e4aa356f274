#include "plan/gpu/tile.h"

#include <algorithm>
#include <cmath>

#include "plan/gpu/walk.h"
#include "support/lists.h"

namespace tenfold::gpu {
namespace {

constexpr const MultiplyUnit* mma = &multiply_units[0];

// clang-format off
constexpr Tile tiles[] = {
  // block         own       slices, buffers
  {128, 128, 16,   8,  8,    1, 3},
  {128,  64, 16,   8,  4,    1, 3},
  { 64,  64, 16,   4,  4,    1, 4},
  { 32,  64, 32,   4,  4,    2, 4},
  { 32,  32, 32,   4,  4,    4, 4},
  { 16,  32, 32,   2,  4,    4, 4},
  { 64,  16, 16,   2,  4,    1, 4},
  {128, 128, 64,  64,  64,   1, 3, mma},
  { 64,  64, 64,  32,  32,   1, 4, mma},
  { 32,  32, 64,  16,  16,   1, 4, mma},
};
// clang-format on

int64_t sums_of_thread(const Tile& tile) {
  return tile.own_rows * tile.own_columns / (tile.unit != nullptr ? Gpu::warp : 1);
}

int64_t shared_bytes(const Tile& tile, DType factors) {
  const int64_t padding = tile.unit != nullptr ? 0 : quad * (std::max(tile.rows, tile.depth) + tile.depth);
  const int64_t exchanged = tile.slices > 1 ? tile.threads() * sums_of_thread(tile) : 0;
  return (tile.buffers * ((tile.rows + tile.columns) * tile.depth + padding) + exchanged) * size_of(factors);
}

/// The tile with as many of its buffers as the GPU can use, unless it does not suit the product.
std::optional<Tile> fitted(Tile tile, const ProductSizes& sizes, const Gpu& gpu) {
  if (sizes.are_widened ? tile.unit == nullptr || !tile.unit->is_in(gpu) : tile.unit != nullptr) return {};
  // Wide elements take two registers, for their sums and for their factors.
  const int64_t most_sums = size_of(sizes.factors) > 4 ? 16 : sizes.may_be_long ? 32 : 64;
  if (sums_of_thread(tile) > most_sums) return {};
  if (!gpu.copies_alone()) tile.buffers = 2;  // Values on their way wait in registers.
  while (tile.buffers > 1 && shared_bytes(tile, sizes.factors) > gpu.shared_bytes) --tile.buffers;
  return shared_bytes(tile, sizes.factors) <= gpu.shared_bytes ? std::optional(tile) : std::nullopt;
}

// A multiprocessor, in cycles and bytes. Only the ratios matter.
constexpr double multiply_adds = 128, schedulers = 4, registers = 65536, other_registers = 56;
constexpr double shared_bytes_per_cycle = 128, bytes_per_cycle = 32;  // The last is one's share of the L2 cache.
constexpr double latency = 600, launch = 2500;

/// What one step of one block takes of its multiprocessor.
double step_cycles(const Tile& tile, DType factors) {
  constexpr double other_instructions = 40;  // Of a thread: its copies, their addresses and the barrier.
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double products = real(tile.rows * tile.columns * tile.depth);
  const double reads = products / real(tile.own_rows) + products / real(tile.own_columns);
  const double others = real(tile.threads()) * other_instructions;
  // Two threads share each vector that they read.
  const double arithmetic =
      tile.unit != nullptr ? products / tile.unit->rate : (products + reads / quad + others) / multiply_adds;
  const double reading = reads * size_of(factors) / shared_bytes_per_cycle / (tile.unit != nullptr ? 1 : 2);
  const double loading = real((tile.rows + tile.columns) * tile.depth * size_of(factors)) / bytes_per_cycle;
  return std::max({arithmetic, reading, loading});
}

double cycles(const ProductSizes& sizes, const Tile& tile, const Gpu& gpu) {
  const auto count = [](double size, int64_t each) { return std::ceil(size / static_cast<double>(each)); };
  const double results = sizes.batch * count(sizes.rows, tile.rows) * count(sizes.columns, tile.columns);
  const double blocks = count(results * static_cast<double>(tile.parts), gpu.multiprocessors);
  const double steps = count(sizes.depth, tile.depth * tile.parts);

  const auto threads = static_cast<double>(tile.threads()), sums = static_cast<double>(sums_of_thread(tile));
  const double waves = std::ceil(blocks / std::floor(registers / threads / (sums + other_registers)));
  const double busy = std::min(blocks * threads / Gpu::warp / schedulers, 1.0);
  const double waiting = latency / static_cast<double>(std::max<int64_t>(tile.buffers - 1, 1));
  const double stores = blocks * static_cast<double>(tile.rows * tile.columns) * sizeof(float) / bytes_per_cycle;
  return steps * std::max(blocks * step_cycles(tile, sizes.factors) / busy, waves * waiting) + 2 * waves * latency +
         (tile.parts > 1 ? launch + 2 * stores : stores);
}

}  // namespace

Tile choose_tile(const ProductSizes& sizes, const Gpu& gpu) {
  // Parts pass through memory, which a product that turns out to have many results would pay for in vain.
  constexpr double shallow = 8192;
  const int64_t most_parts = sizes.are_results_guessed && sizes.depth <= shallow ? 1 : 256;
  std::vector<Tile> candidates;
  for (const Tile& listed : tiles) {
    std::optional<Tile> tile = fitted(listed, sizes, gpu);
    for (; tile && tile->parts <= most_parts; tile->parts += std::max<int64_t>(tile->parts / 3, 1))
      candidates.push_back(*tile);
  }

  // Sizes that are only a guess may turn out far larger, and the one tile should lose little in either case.
  constexpr double growth = 64;
  ProductSizes large = sizes;
  if (sizes.are_results_guessed) {
    large.rows *= growth;
  } else if (sizes.is_depth_guessed) {
    large.depth *= growth * growth;
  }
  const auto least_cycles = [&](const ProductSizes& of) {
    return std::ranges::min(mapped(candidates, [&](const Tile& tile) { return cycles(of, tile, gpu); }));
  };
  const double if_typical = least_cycles(sizes), if_large = least_cycles(large);
  return std::ranges::min(candidates, {}, [&](const Tile& tile) {
    return cycles(sizes, tile, gpu) / if_typical + cycles(large, tile, gpu) / if_large;
  });
}

}  // namespace tenfold::gpu
