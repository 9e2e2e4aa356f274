#include "ops/winograd.h"

#include <algorithm>
#include <cmath>

#include "graph/formula.h"
#include "ops/fast_algorithms.h"
#include "ops/positions.h"
#include "ops/toom_cook.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

using Forms = std::vector<ToomCook>;
using Element = std::function<Expr(const Index&)>;

Forms forms_for(const Window& window, const Ints& tile) {
  Forms forms;
  for (int d = 0; d < window.rank(); ++d) forms.push_back({tile[d], window.size[d]->integer, window.strides[d]});
  return forms;
}

Shape shape_of(const Forms& forms, auto size) {
  return mapped(forms, [&](const ToomCook& form) { return Expr(std::invoke(size, form)); });
}

/// All points of a small, fixed shape, in row-major order.
std::vector<Index> points_of(const Shape& shape) {
  std::vector<Index> points;
  for (int64_t flat = 0; flat < product(shape)->integer; ++flat) points.push_back(unflatten_index(flat, shape));
  return points;
}

/// A block of `shape`, with `transform` applied along each axis in turn. The result is in row-major order.
Exprs transformed(const Forms& forms, Exprs (ToomCook::*transform)(const Exprs&) const, const Shape& shape,
                  const Element& element) {
  Exprs block = mapped(points_of(shape), element);
  // Each round transforms the first axis and makes it the last.
  for (size_t d = 0; d < forms.size(); ++d) {
    const size_t lines = block.size() / shape[d]->integer;
    Exprs next;
    for (size_t line = 0; line < lines; ++line) {
      Exprs values;
      for (size_t i = line; i < block.size(); i += lines) values.push_back(block[i]);
      next = joined(std::move(next), (forms[d].*transform)(values));
    }
    block = std::move(next);
  }
  return block;
}

/// The element of such a block at `place`, a list of axes that the planner will unroll.
Expr pick(const Exprs& block, const Index& place, const Shape& shape) {
  if (place.empty()) return block[0];
  const size_t step = block.size() / shape[0]->integer;
  Exprs parts;
  for (size_t i = 0; i < block.size(); i += step)
    parts.push_back(pick(part(block, i, i + step), tail(place, 1), tail(shape, 1)));
  return choose(place[0], parts);
}

Shape tile_grid(const Tensor& x, const Window& window, const Ints& tile) {
  Shape grid = joined({x.dim(0)}, window.positions(spatial_shape(x)));
  for (int d = 0; d < window.rank(); ++d) grid[1 + d] = ceil_div(grid[1 + d], tile[d]);
  return grid;
}

/// The image and the position of an output, from those of its tile and its place in that.
Index place_in(Index corner, const Index& within, const Ints& tile) {
  for (size_t d = 0; d < tile.size(); ++d) corner[1 + d] = corner[1 + d] * tile[d] + within[d];
  return corner;
}

/// The cycles of one core for the direct form, if the tile is all ones, or else for Winograd's.
double cycles_for(const Target& target, const Tensor& x, const Tensor& weight, const Window& window, const Ints& tile) {
  constexpr double input_transform = 8, output_transform = 10;  // For each vector, mostly its trip through L2.
  const auto count = [](const Expr& size) { return static_cast<double>(estimate(size)); };
  const auto vectors = [&](const Expr& size) { return count(ceil_div(size, target.lanes(x.dtype()))); };
  const double products = count(product(shape_of(forms_for(window, tile), &ToomCook::products)));
  const double tiles = count(product(tile_grid(x, window, tile)));

  const double weights = products * count(weight.dim(1)) * vectors(weight.dim(0));
  const double arithmetic = weights * tiles / target.vector_units;
  // Larger weights also push those of other layers out of the last cache.
  const double streaming = 1.4 * weights * target.vector_bytes / Target::memory_bytes_per_cycle;
  const double multiplying = std::max(arithmetic, streaming) + std::min(arithmetic, streaming) / 4;
  if (std::ranges::max(tile) == 1) return multiplying;
  return multiplying +
         tiles * products * (input_transform * vectors(weight.dim(1)) + output_transform * vectors(weight.dim(0)));
}

/// How large the inputs of each output of a tile are, and whether some tile's outputs differ too much in that.
struct Magnitudes {
  Tensor of_window;  ///< For each image and each place of whole tiles.
  Tensor is_uneven;  ///< For each tile.

  Magnitudes(const Tensor& x, const Window& window, const Ints& tile) {
    const Shape grid = tile_grid(x, window, tile), positions = window.positions(spatial_shape(x));
    const Expr c = reduce_axis(x.dim(1), "c");
    const auto over_channels = [&](const Index& i) { return max(abs(x(spliced(i, 1, 0, {c}))), {c}); };
    const Tensor of_pixel = compute(joined({x.dim(0)}, spatial_shape(x)), over_channels, "winograd_pixel");

    Shape covered = grid;
    for (int d = 0; d < window.rank(); ++d) covered[1 + d] = grid[1 + d] * tile[d];
    const Exprs tap = axes_over(window.size, "k");
    const auto over_window = [&](const Index& i) {
      return max(of_pixel.padded(joined({i[0]}, window.place(tail(i, 1), tap)), 0.0F), tap);
    };
    of_window = compute(covered, over_window, "winograd_window");

    // Outputs past the end don't matter, and those of a window of zeros are set apart.
    const auto compare = [&](const Index& i) {
      Expr largest = 0.0F, least = highest(x.dtype());
      for (const Index& within : points_of(Shape(tile.begin(), tile.end()))) {
        const Index place = place_in(i, within, tile);
        const Expr size = of_window(place), counts = in_bounds(tail(place, 1), positions) & (size > 0);
        std::tie(largest, least) = std::pair(maximum(largest, size), select(counts, minimum(least, size), least));
      }
      return dwarfs(largest, least);
    };
    is_uneven = compute(grid, compare, "winograd_uneven");
  }
};

}  // namespace

Ints winograd_tile(const Target& target, const Tensor& x, const Tensor& weight, const Window& window, int64_t largest,
                   bool forced) {
  constexpr int64_t most_products = 81;   // Each is a copy of the transforms' code.
  constexpr int64_t least_channels = 16;  // With fewer, the transforms cost more time and accuracy than the sums.
  constexpr double least_gain = 1.1;
  const auto is_fixed = [](const Expr& size) { return size.op() == Op::Const; };
  if (x.dtype() != DType::Float32 || window.rank() > 3 || !std::ranges::all_of(weight.shape(), is_fixed) ||
      std::ranges::max(window.dilations) > 1 || product(window.size).is(1) ||
      (!forced && weight.dim(1)->integer < least_channels))
    return {};

  Ints best;
  double least = forced ? INFINITY : cycles_for(target, x, weight, window, Ints(window.rank(), 1)) / least_gain;
  for (const Index& point : points_of(Shape(window.rank(), largest))) {
    const Ints tile = mapped(point, [](const Expr& i) { return i->integer + 1; });
    const Forms forms = forms_for(window, tile);
    if (std::ranges::max(tile) == 1 || !std::ranges::all_of(forms, &ToomCook::is_accurate) ||
        product(shape_of(forms, &ToomCook::products))->integer > most_products ||
        product(shape_of(forms, &ToomCook::outputs))->integer > largest * largest)
      continue;
    const double cycles = cycles_for(target, x, weight, window, tile);
    if (cycles < least) std::tie(best, least) = std::pair(tile, cycles);
  }
  return best.empty() || forced || looks_trained(weight) ? best : Ints();
}

Tensor winograd(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window, const Ints& tile) {
  const Forms forms = forms_for(window, tile);
  const Shape inputs = shape_of(forms, &ToomCook::inputs), products = shape_of(forms, &ToomCook::products),
              outputs = shape_of(forms, &ToomCook::outputs), grid = tile_grid(x, window, tile);
  const Expr tiles = product(grid), &channels = weight.dim(1), &filters = weight.dim(0);
  // Each stage is indexed by the tile or the input channel, a place in the tile, and a channel.
  const auto blocks = [](const Expr& first, const Shape& block, const Expr& last) {
    return joined(joined({first}, block), {last});
  };
  const auto place = [](const Index& i) { return part(i, 1, i.size() - 1); };
  const auto pixel = [&](const Expr& t, const Expr& channel, const Index& output, const Index& tap) {
    const Index at = place_in(unflatten_index(t, grid), output, tile);
    return x.padded(joined({at[0], channel}, window.place(tail(at, 1), tap)), 0.0F);
  };

  const auto filter_element = [&](const Index& i) {
    const auto tap = [&](const Index& k) { return cast(DType::Float64, weight(joined({i.back(), i[0]}, k))); };
    return cast(x.dtype(), pick(transformed(forms, &ToomCook::transform_filter, window.size, tap), place(i), products));
  };
  const Tensor filter = compute(blocks(channels, products, filters), filter_element, "winograd_filter");

  const auto input_element = [&](const Index& i) {
    const auto tap = [&](const Index& k) { return pixel(i[0], i.back(), Index(window.rank(), 0), k); };
    return pick(transformed(forms, &ToomCook::transform_input, inputs, tap), place(i), products);
  };
  const Tensor input = compute(blocks(tiles, products, channels), input_element, "winograd_input");

  const Expr c = reduce_axis(channels, "c");
  const auto product_element = [&](const Index& i) {
    return sum(input(blocks(i[0], place(i), c)) * filter(blocks(c, place(i), i.back())), {c});
  };
  const Tensor multiplied = compute(blocks(tiles, products, filters), product_element, "winograd_product");

  const Magnitudes magnitudes(x, window, tile);
  const auto output_element = [&](const Index& i) {
    const auto element = [&](const Index& k) { return multiplied(blocks(i[0], k, i.back())); };
    const Exprs block = transformed(forms, &ToomCook::transform_products, products, element);
    Exprs totals = block;
    for (size_t k = 0; k + 1 < totals.size(); k += 2) totals.push_back(totals[k] + totals[k + 1]);
    const Index corner = unflatten_index(i[0], grid);
    const Expr is_sure = (abs(totals.back()) < highest(x.dtype())) & !magnitudes.is_uneven(corner);
    const Expr reads_zeros = eq(magnitudes.of_window(place_in(corner, place(i), tile)), 0);

    const Exprs tap = axes_over(window.size, "k");
    const Expr k = reduce_axis(channels, "c");
    return sum(pixel(i[0], k, place(i), tap) * weight(joined({i.back(), k}, tap)), joined(tap, {k}))
        .where(!is_sure)
        .init(select(is_sure, select(reads_zeros, 0, pick(block, place(i), outputs)), 0));
  };
  const Tensor tiled = compute(blocks(tiles, outputs, filters), output_element, "winograd_output");

  const auto result_element = [&](const Index& i) {
    Index corner = {i[0]}, within;
    for (int d = 0; d < window.rank(); ++d) {
      corner.push_back(i[2 + d] / tile[d]);
      within.push_back(i[2 + d] % tile[d]);
    }
    const Expr value = tiled(blocks(flatten_index(corner, grid), within, i[1]));
    return bias.defined() ? value + bias(i[1]) : value;
  };
  return compute(joined({x.dim(0), filters}, window.positions(spatial_shape(x))), result_element, "conv");
}

}  // namespace tenfold::ops
