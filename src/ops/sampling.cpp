#include "ops/sampling.h"

#include "ops/convolution.h"
#include "ops/data_indices.h"
#include "ops/elementwise.h"
#include "ops/interpolation.h"
#include "ops/pointwise.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "ops/window.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// `x` mirrored at `low` and `high` until it lies between them.
Expr reflected(const Expr& x, const Expr& low, const Expr& high) {
  const Expr span = high - low, distance = abs(x - low), turns = floor(distance / span), rest = distance - turns * span;
  return select(eq(span, 0), low, select(eq(floor(turns / 2) * 2, turns), low + rest, high - rest));
}

/// The taps for a `coordinate` of a grid along an axis of `size`.
Taps grid_taps(const Expr& coordinate, const Expr& size, const std::string& mode, const std::string& padding,
               bool align_corners) {
  const Expr length = cast(coordinate.dtype(), size), margin = constant(length.dtype(), align_corners ? 0 : 0.5);
  const auto inside = [&](const Expr& place) {
    if (padding == "zeros") return place;
    return minimum(maximum(padding == "border" ? place : reflected(place, -margin, length - 1 + margin), 0),
                   length - 1);
  };
  const Expr place = align_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  if (mode != "cubic" || padding == "zeros") return taps_around(inside(place), mode);
  Taps taps = taps_around(place, mode);
  for (Tap& tap : taps) tap.index = cast(DType::Int64, inside(cast(length.dtype(), tap.index)));
  return taps;
}

Tensor sample_grid(const Tensor& x, const Tensor& grid, const std::string& mode, const std::string& padding,
                   bool align_corners) {
  require_option(mode, {"nearest", "linear", "cubic"}, "mode");
  require_option(padding, {"zeros", "border", "reflection"}, "padding");
  require_type({grid}, floats);
  const Shape size = spatial_shape(x);
  const int axes = static_cast<int>(size.size());
  require_rank(grid, x.rank(), "the grid");
  const Shape points = part(grid.shape(), 1, axes + 1);
  require_shape(grid, joined(joined({x.dim(0)}, points), {axes}), "the grid");

  const Tensor image = is_float(x.dtype()) ? widened(x) : astype(x, DType::Float64);
  const Exprs point = axes_over(joined({x.dim(0)}, points));
  std::vector<Taps> taps;
  for (int d = 0; d < axes; ++d) {
    const Expr coordinate = cast(image.dtype(), grid(joined(point, {axes - 1 - d})));
    taps.push_back(grid_taps(coordinate, size[d], mode, padding, align_corners));
  }
  // Where each corner lies and what it weighs is worked out once, for all channels.
  Exprs plan;
  for (const auto& [index, inside, weight] : corners(taps, size)) {
    plan = joined(plan, {select(inside, flatten_index(index, size), -1), weight});
  }
  const Tensors planned = compute(Compute{.axes = point, .values = plan}, "corners");
  const Tensor planes = reshape(image, {x.dim(0), x.dim(1), product(size)});
  const auto element = [&](const Index& i) {
    Expr total = constant(image.dtype(), 0);
    for (size_t c = 0; c < planned.size(); c += 2) {
      const Expr place = planned[c](spliced(i, 1, 1, {})), weight = planned[c + 1](spliced(i, 1, 1, {}));
      total = fma(select(place >= 0, planes(i[0], i[1], clamp_index(place, product(size))), 0), weight, total);
    }
    return cast(x.dtype(), total);
  };
  return compute(joined(part(x.shape(), 0, 2), points), element);
}

Tensor map_places(const Tensor& theta, const Shape& size, bool align_corners) {
  require_type({theta}, floats);
  require_sizes(size);
  require_rank(theta, 3, "theta");
  const int axes = static_cast<int>(size.size());
  require_shape(theta, {theta.dim(0), axes, axes + 1}, "theta");
  const Tensor matrix = widened(theta);
  const auto element = [&](const Index& i) {
    Expr total = matrix(i[0], i.back(), axes);
    for (int d = 0; d < axes; ++d) {
      const Expr steps = cast(matrix.dtype(), align_corners ? maximum(size[d] - 1, 1) : size[d]);
      const Expr place = cast(matrix.dtype(), 2 * i[1 + d] + 1 - size[d]) / steps;
      total = total + matrix(i[0], i.back(), axes - 1 - d) * place;
    }
    return cast(theta.dtype(), total);
  };
  return compute(joined(joined({theta.dim(0)}, size), {axes}), element);
}

/// The checks that the operators on regions share. Gives the shape of their result.
Shape region_cells(const Tensor& x, const Tensor& boxes, const Tensor& images, const Shape& size) {
  require_type({x, boxes}, floats);
  require_rank(x, 4, "the input");
  require_rank(images, 1, "the images' numbers");
  require_shape(boxes, {images.dim(0), 4}, "the boxes");
  require_length(size.size(), 2, "the size");
  require_sizes(size);
  return {images.dim(0), x.dim(1), size[0], size[1]};
}

/// A box this many pixels to the cell is a mistake, and sampling it could take hours.
constexpr int64_t most_samples = 4096;

Tensor align_regions(const Tensor& x, const Tensor& boxes, const Tensor& images, const Shape& size, double scale,
                     int64_t samples, const std::string& mode, bool aligned) {
  require_option(mode, {"avg", "max"}, "mode");
  const Shape shape = region_cells(x, boxes, images, size);
  const Tensor image = widened(x), corners = widened(boxes) * scale - (aligned ? 0.5 : 0.0);
  const DType real = image.dtype();
  const DataIndices number(images, x.dim(0), Negative::IsAnError, "batch index");
  const auto cell_of = [&](const Index& i) {
    const Expr extent = corners(i[0], 3 - i[1]) - corners(i[0], 1 - i[1]);
    return (aligned ? extent : maximum(extent, 1)) / cast(real, choose(i[1], size));
  };
  const Tensor cell = compute({shape[0], 2}, cell_of, "cell_size");
  const auto count_of = [&](const Index& i) {
    const Expr count = maximum(cast(DType::Int64, ceil(cell(i))), 0);
    return checked(count <= most_samples, count, "a region is too large: a cell of it spans {} pixels", {count});
  };
  const Tensor counts = compute({shape[0], 2}, count_of, "sample_count");
  const auto count = [&](const Expr& r, int d) {
    return samples > 0 ? Expr(samples) : clamp_index(counts(r, d), most_samples + 1);
  };

  const auto element = [&](const Index& i) {
    const Expr& r = i[0];
    const Exprs k = axes_over({count(r, 0), count(r, 1)}, "k");
    std::vector<Taps> taps;
    Expr near = boolean(true);
    for (int d = 0; d < 2; ++d) {
      const Expr length = cast(real, x.dim(2 + d)), start = corners(r, 1 - d) + cast(real, i[2 + d]) * cell(r, d);
      const Expr place = start + (cast(real, k[d]) + 0.5) * cell(r, d) / cast(real, count(r, d));
      near = near & (place >= -1) & (place <= length);
      taps.push_back(taps_around(minimum(maximum(place, 0), length - 1), "linear"));
    }
    const Expr value = select(near, blend(image, {number({r}), i[1]}, taps, mode == "avg" ? Op::Add : Op::Max), 0);
    return mode == "avg" ? sum(value, k) : max(value, k);
  };
  const Tensor total = compute(shape, element, "samples");
  return compute(shape, [&](const Index& i) {
    const Expr points = cast(real, count(i[0], 0) * count(i[0], 1));
    return cast(x.dtype(), select(points > 0, mode == "avg" ? total(i) / points : total(i), 0));
  });
}

Tensor pool_regions(const Tensor& x, const Tensor& boxes, const Tensor& images, const Shape& size, double scale) {
  const Shape shape = region_cells(x, boxes, images, size);
  const Tensor image = widened(x), scaled = widened(boxes) * scale;
  const DataIndices number(images, x.dim(0), Negative::IsAnError, "batch index");
  const auto corner = [&](const Expr& r, int which) {
    const Expr place = scaled(r, which);
    return select(place < 0, ceil(place - 0.5), floor(place + 0.5));
  };
  // Along the spatial axis `d`, the first pixel of a cell, or with `end` the one after its last.
  const auto edge = [&](const Index& i, int d, bool end) {
    const Expr start = corner(i[0], 1 - d), extent = maximum(corner(i[0], 3 - d) - start + 1, 1);
    const Expr place = cast(image.dtype(), i[2 + d] + (end ? 1 : 0)) * (extent / cast(image.dtype(), size[d]));
    return clamp_index(cast(DType::Int64, start + (end ? ceil(place) : floor(place))), x.dim(2 + d) + 1);
  };
  const auto span = [&](const Index& i, int d) { return maximum(edge(i, d, true) - edge(i, d, false), 0); };
  const auto element = [&](const Index& i) {
    const Exprs k = axes_over({span(i, 0), span(i, 1)}, "k");
    const auto pixel = [&](int d) { return clamp_index(edge(i, d, false) + k[d], x.dim(2 + d)); };
    return max(image(number({i[0]}), i[1], pixel(0), pixel(1)), k);
  };
  const Tensor peak = compute(shape, element, "peak");
  return compute(shape,
                 [&](const Index& i) { return cast(x.dtype(), select(span(i, 0) * span(i, 1) > 0, peak(i), 0)); });
}

/// Lays the moved taps out as channels, which leaves a convolution with a window of one element.
Tensor deformed(const Tensor& x, const Tensor& weight, const Tensor& offsets, const OptionalTensor& bias,
                const OptionalTensor& mask, const Ints& strides, const Exprs& pads, const Ints& dilations,
                int64_t groups, int64_t offset_groups) {
  require_type({x, weight, offsets, bias, mask}, floats);
  const Window window(spatial_shape(weight), strides, pads, dilations);
  const Shape positions = window.positions(spatial_shape(x));
  const Expr &batch = x.dim(0), &channels = x.dim(1), taps = product(window.size);
  require((Expr(offset_groups) > 0) & eq(channels % offset_groups, 0), "cannot divide {} channels into {} groups",
          {channels, offset_groups});
  require_shape(offsets, joined({batch, offset_groups * taps * window.rank()}, positions), "the offsets");
  if (mask.defined()) require_shape(mask, joined({batch, offset_groups * taps}, positions), "the mask");

  const Tensor image = widened(x);
  const auto element = [&](const Index& i) {
    const Index position = tail(i, 3), place = window.place(position, unflatten_index(i[2], window.size));
    const Expr tap = i[1] / (channels / offset_groups) * taps + i[2];
    const auto read = [&](const Tensor& t, const Expr& c) {
      return cast(image.dtype(), t(joined({i[0], c}, position)));
    };
    std::vector<Taps> around;
    for (int d = 0; d < window.rank(); ++d) {
      around.push_back(taps_around(cast(image.dtype(), place[d]) + read(offsets, tap * window.rank() + d), "linear"));
    }
    const Expr value = blend(image, part(i, 0, 2), around);
    return mask.defined() ? value * read(mask, tap) : value;
  };
  const Tensor moved = compute(joined({batch, channels, taps}, positions), element, "moved_taps");
  const Tensor filter = reshape(weight, joined({weight.dim(0), weight.dim(1) * taps}, Shape(window.rank(), 1)));
  return astype(conv(reshape(moved, joined({batch, channels * taps}, positions)), widened(filter),
                     bias.defined() ? widened(bias) : Tensor(), {}, {}, {}, groups),
                x.dtype());
}

}  // namespace

const Builtin grid_sample_op("grid_sample", {"mode", "padding", "align_corners"}, sample_grid);
Tensor grid_sample(const Tensor& x, const Tensor& grid, const std::string& mode, const std::string& padding,
                   bool align_corners) {
  return grid_sample_op(x, grid, mode, padding, align_corners);
}

const Builtin affine_grid_op("affine_grid", {"size", "align_corners"}, map_places);
Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners) {
  return affine_grid_op(theta, size, align_corners);
}

const Builtin roi_align_op("roi_align", {"size", "scale", "samples", "mode", "aligned"}, align_regions);
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& images, const Shape& size, double scale,
                 int64_t samples, const std::string& mode, bool aligned) {
  return roi_align_op(x, boxes, images, size, scale, samples, mode, aligned);
}

const Builtin roi_max_pool_op("roi_max_pool", {"size", "scale"}, pool_regions);
Tensor roi_max_pool(const Tensor& x, const Tensor& boxes, const Tensor& images, const Shape& size, double scale) {
  return roi_max_pool_op(x, boxes, images, size, scale);
}

const Builtin deform_conv_op("deform_conv", {"strides", "pads", "dilations", "groups", "offset_groups"}, deformed);
Tensor deform_conv(const Tensor& x, const Tensor& weight, const Tensor& offsets, const Tensor& bias, const Tensor& mask,
                   const Ints& strides, const Exprs& pads, const Ints& dilations, int64_t groups,
                   int64_t offset_groups) {
  return deform_conv_op(x, weight, offsets, bias, mask, strides, pads, dilations, groups, offset_groups);
}

}  // namespace tenfold::ops
