#include "ops/pooling.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "ops/window.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

using Fold = Reduction (*)(const Expr&, Exprs);

Expr identity_of(Fold fold, const Tensor& x) { return fold(constant(x.dtype(), 0), {}).reducer.identity[0]; }

/// `fold` over each window, in the working type. Padding holds its identity.
template <Fold fold>
Tensor pool(const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads, const Ints& dilations,
            bool ceil_mode) {
  require_type({x}, numbers);
  const Window window(size, strides, pads, dilations);
  const Shape positions = window.positions(spatial_shape(x), ceil_mode);
  const Tensor image = widened(x);
  const Exprs tap = axes_over(window.size, "k");
  const auto element = [&](const Index& i) {
    return fold(image.padded(joined(part(i, 0, 2), window.place(tail(i, 2), tap)), identity_of(fold, image)), tap);
  };
  return astype(compute(joined(part(x.shape(), 0, 2), positions), element), x.dtype());
}

/// The same along one axis at a time. It pays where windows overlap much, and for an input, whose layout is the
/// caller's: all axes but the last then take whole vectors, and need no copy with a margin.
template <Fold fold>
Tensor axis_by_axis(const Target&, const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads,
                    const Ints& dilations, bool ceil_mode) {
  const Window window(size, strides, pads, dilations);
  const Shape positions = window.positions(spatial_shape(x), ceil_mode);
  const int last = window.rank() - 1;
  const auto overlaps = [&](int64_t d) { return proven(size[d] >= 4 * window.strides[d]) && !positions[d].is(1); };
  if (last == 0 || !(x.node().as<Placeholder>() || std::ranges::all_of(axis_range(0, last + 1), overlaps))) return {};

  Tensor image = widened(x);
  for (int d = 0; d <= last; ++d) {
    const Expr tap = reduce_axis(size[d]);
    const auto element = [&](const Index& i) {
      const Expr place = window.place(tail(i, 2), Index(window.rank(), tap))[d];
      if (d == last) return fold(image.padded(replaced(i, 2 + d, place), identity_of(fold, image)), {tap});
      return fold(image(replaced(i, 2 + d, place)), {tap}).where(in_bounds({place}, {image.dim(2 + d)}));
    };
    image = compute(replaced(image.shape(), 2 + d, positions[d]), element);
  }
  return astype(image, x.dtype());
}

template <Fold fold>
auto pooling(std::string name) {
  return Builtin(std::move(name), {"size", "strides", "pads", "dilations", "ceil_mode"}, pool<fold>, "default",
                 {{"axis_by_axis", "cpu", 1, axis_by_axis<fold>}});
}

/// How many taps of the window at `position` lie within `input`, or within its padding too.
Expr taps_inside(const Window& window, const Index& position, const Shape& input, bool with_padding) {
  const Index start = window.place(position, Index(window.rank(), 0));
  Expr count = 1;
  for (int d = 0; d < window.rank(); ++d) {
    const Expr low = with_padding ? -window.before(d) : 0, high = with_padding ? input[d] + window.after(d) : input[d];
    const Expr first = maximum(ceil_div(low - start[d], window.dilations[d]), 0);
    count = count * (minimum(ceil_div(high - start[d], window.dilations[d]), window.size[d]) - first);
  }
  return count;
}

}  // namespace

const auto max_pool_op = pooling<tenfold::max>("max_pool");
Tensor max_pool(const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads, const Ints& dilations,
                bool ceil_mode) {
  return max_pool_op(x, size, strides, pads, dilations, ceil_mode);
}

const auto sum_pool_op = pooling<tenfold::sum>("sum_pool");
Tensor sum_pool(const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads, const Ints& dilations,
                bool ceil_mode) {
  return sum_pool_op(x, size, strides, pads, dilations, ceil_mode);
}

const auto average_pool_op =
    define("average_pool", {"size", "strides", "pads", "dilations", "ceil_mode", "count_include_pad"},
           [](const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads, const Ints& dilations,
              bool ceil_mode, bool count_include_pad) {
             require_type({x}, floats);
             const Window window(size, strides, pads, dilations);
             const Tensor total = sum_pool(widened(x), size, strides, pads, dilations, ceil_mode);
             const auto taps = [&](const Index& position) {
               return cast(total.dtype(), taps_inside(window, position, spatial_shape(x), count_include_pad));
             };
             return astype(total / compute(spatial_shape(total), taps, "taps"), x.dtype());
           });
Tensor average_pool(const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads, const Ints& dilations,
                    bool ceil_mode, bool count_include_pad) {
  return average_pool_op(x, size, strides, pads, dilations, ceil_mode, count_include_pad);
}

const auto argmax_pool_op =
    define("argmax_pool", {"size", "strides", "pads", "dilations", "ceil_mode"},
           [](const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads, const Ints& dilations,
              bool ceil_mode) {
             const Window window(size, strides, pads, dilations);
             const Tensor peak = max_pool(x, size, strides, pads, dilations, ceil_mode);
             const Exprs tap = axes_over(size, "k");
             return compute(peak.shape(), [&](const Index& i) {
               const Index place = window.place(tail(i, 2), tap);
               const Expr value = x.padded(joined(part(i, 0, 2), place), constant(x.dtype(), 0));
               return min(flatten_index(place, spatial_shape(x)), tap)
                   .where(in_bounds(place, spatial_shape(x)) & (eq(value, peak(i)) | is_nan(value)));
             });
           });
Tensor argmax_pool(const Tensor& x, const Shape& size, const Ints& strides, const Exprs& pads, const Ints& dilations,
                   bool ceil_mode) {
  return argmax_pool_op(x, size, strides, pads, dilations, ceil_mode);
}

const auto fold_windows_op = define(
    "fold_windows", {"image", "size", "strides", "pads", "dilations"},
    [](const Tensor& columns, const Shape& image, const Shape& size, const Ints& strides, const Exprs& pads,
       const Ints& dilations) {
      require_type({columns}, numbers);
      require_sizes(image);
      const Window window(size, strides, pads, dilations);
      const Shape positions = window.positions(image), leading = {columns.dim(0), columns.dim(1) / product(size)};
      require_shape(columns, {leading[0], leading[1] * product(size), product(positions)}, "the columns");
      const Tensor windows = reshape(widened(columns), joined(joined(leading, size), positions));
      const Exprs tap = axes_over(size, "k");
      const auto element = [&](const Index& i) {
        const auto [position, exists] = window.position_with(tap, tail(i, 2));
        const Expr value = windows.padded(joined(joined(part(i, 0, 2), tap), position), constant(windows.dtype(), 0));
        return sum(value, tap).where(exists);
      };
      return astype(compute(joined(leading, image), element), columns.dtype());
    });
Tensor fold_windows(const Tensor& columns, const Shape& image, const Shape& size, const Ints& strides,
                    const Exprs& pads, const Ints& dilations) {
  return fold_windows_op(columns, image, size, strides, pads, dilations);
}

}  // namespace tenfold::ops
