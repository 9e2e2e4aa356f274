#include "plan/gpu/tile.h"

#include <algorithm>
#include <cmath>

#include "support/lists.h"

namespace tenfold::gpu {
namespace {

constexpr const MultiplyUnit *mma = &multiply_units[0], *wgmma = &multiply_units[1];

constexpr Tile tiles[] = {
    {128, 128, 16, 8, 8, 1, 3},        {128, 64, 16, 8, 4, 1, 3},
    {64, 64, 16, 4, 4, 1, 4},          {32, 64, 32, 4, 4, 2, 4},
    {32, 32, 32, 4, 4, 4, 4},          {16, 32, 32, 2, 4, 4, 4},
    {64, 16, 16, 2, 4, 1, 4},          {128, 128, 64, 64, 128, 1, 3, wgmma},
    {64, 64, 64, 64, 64, 1, 4, wgmma}, {128, 128, 64, 64, 64, 1, 3, mma},
    {64, 64, 64, 32, 32, 1, 4, mma},   {32, 32, 64, 16, 16, 1, 4, mma},
};

double cycles(const ProductSizes& sizes, const Tile& tile, const Gpu& gpu) {
  const auto count = [](double size, int64_t each) { return std::ceil(size / static_cast<double>(each)); };
  const double results = sizes.batch * count(sizes.rows, tile.rows) * count(sizes.columns, tile.columns);
  const double blocks = count(results * tile.parts, gpu.multiprocessors),
               steps = count(sizes.depth, tile.depth * tile.parts);
  const double area = tile.rows * tile.columns, own = tile.own_rows * tile.own_columns;
  const double work = area * tile.depth *
                      (tile.unit ? 1 / tile.unit->rate : (1 + 1.5 * (tile.own_rows + tile.own_columns) / own) / 128);
  const double traffic = (tile.rows + tile.columns) * tile.depth * size_of(sizes.factors) / 32.0;
  const double stores = blocks * area / 8;
  return steps * (blocks * std::max(work, traffic) + 60) + blocks * 300 + (tile.parts > 1 ? 2500 + 2 * stores : stores);
}

}  // namespace

Tile choose_tile(const ProductSizes& sizes, const Gpu& gpu) {
  std::vector<Tile> candidates;
  for (Tile tile : tiles) {
    if (is_half(sizes.factors) != (tile.unit != nullptr) || (tile.unit && !tile.unit->is_in(gpu))) continue;
    if (size_of(sizes.factors) > 4 && tile.own_rows * tile.own_columns > 16) continue;
    if (sizes.may_be_long && tile.own_rows * tile.own_columns / (tile.unit ? tile.unit->threads() : 1) > 32) continue;
    if (!gpu.copies_alone()) tile.buffers = 2;
    const auto bytes = [&] {
      return tile.buffers *
                 ((tile.rows + tile.columns) * tile.depth + (tile.unit ? 0 : 4 * tile.rows + 4 * tile.depth)) *
                 size_of(sizes.factors) +
             (tile.slices > 1 ? 64 * tile.threads() : 0);
    };
    while (tile.buffers > 1 && bytes() > gpu.shared_bytes) --tile.buffers;
    if (bytes() > gpu.shared_bytes) continue;
    for (; tile.parts <= 256; tile.parts += std::max<int64_t>(tile.parts / 3, 1)) candidates.push_back(tile);
  }
  return std::ranges::min(candidates, {}, [&](const Tile& tile) { return cycles(sizes, tile, gpu); });
}

}  // namespace tenfold::gpu
