#include "ops/slicing.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// No axis is this long, and sums of a few such numbers don't overflow.
constexpr int64_t beyond_any_axis = int64_t{1} << 40;

/// `place` on an axis of `size`, counted from the end if negative, and clamped to [low, high].
Expr clamp_place(const Expr& place, const Expr& size, const Expr& low, const Expr& high) {
  if (place.as_int().value_or(0) >= beyond_any_axis) return high;
  if (place.as_int().value_or(0) <= -beyond_any_axis) return minimum(low, high);
  return minimum(maximum(select(place < 0, place + size, place), low), high);
}

struct Range {
  Expr first, count;
  int64_t step = 1;
};

Range clamp_range(const Expr& start, const Expr& stop, int64_t step, const Expr& size) {
  if (step == 0) fail("the step of a slice cannot be 0");
  const Expr high = step > 0 ? size : size - 1;
  const Expr first = clamp_place(start, size, 0, high), end = clamp_place(stop, size, step > 0 ? 0 : -1, high);
  const Expr distance = maximum(step > 0 ? end - first : first - end, 0);
  if (step <= -beyond_any_axis || step >= beyond_any_axis) return {first, minimum(distance, 1)};
  return {first, ceil_div(distance, std::abs(step)), step};
}

/// The place in [0, size) whose element a border that wraps or reflects has at `place`.
Expr border_source(const Expr& place, const Expr& size, const std::string& mode) {
  if (mode == "wrap") return place % size;
  const Expr period = 2 * (size - 1);
  return minimum(place % period, period - place % period);
}

/// `x` extended along `axis` alone. Each of the three parts is read in order if the border is shorter than the axis.
Tensor with_border(const Tensor& x, int axis, const Expr& before, const Expr& after, const std::string& mode) {
  const Expr length = before + x.dim(axis) + after;
  const Expr cropped = maximum(-before, 0), kept = x.dim(axis) - cropped + minimum(after, 0);
  if (!proven((before <= 0) & (after <= 0)))
    require((kept > 0) | eq(length, 0), "cannot extend axis {}, which is empty", {axis});
  const auto element = [&](const Index& i) {
    const Expr place = i[axis] - before - cropped;
    const auto at = [&](const Expr& source) { return x(replaced(i, axis, cropped + source)); };
    const auto parts = [&](const Expr& low, const Expr& high) {
      return select(place < 0, at(low), select(place < kept, at(place), at(high)));
    };
    if (mode == "edge") return parts(0, kept - 1);
    const Expr in_order = mode == "wrap" ? parts(place + kept, place - kept) : parts(-place, 2 * (kept - 1) - place);
    return select((before < kept) & (after < kept), in_order, at(border_source(place, kept, mode)));
  };
  return compute(replaced(x.shape(), axis, length), element, "pad");
}

}  // namespace

const auto slice_op =
    define("slice", {"starts", "stops", "axes", "steps"},
           [](const Tensor& x, const Exprs& starts, const Exprs& stops, const Ints& axes, const Ints& steps) {
             require_length(stops.size(), starts.size(), "stops");
             require_length(axes.size(), starts.size(), "axes");
             require_length(steps.size(), starts.size(), "steps");
             std::vector<Range> ranges = mapped(x.shape(), [](const Expr& size) { return Range{0, size}; });
             for (size_t s = 0; const int64_t d : normalize_axes(axes, x.rank())) {
               ranges[d] = clamp_range(starts[s], stops[s], steps[s], x.dim(d));
               ++s;
             }

             const auto element = [&](Index i) {
               for (int d = 0; d < x.rank(); ++d) i[d] = ranges[d].first + i[d] * ranges[d].step;
               return x(i);
             };
             return compute(mapped(ranges, [](const Range& range) { return range.count; }), element, "slice");
           });
Tensor slice(const Tensor& x, const Exprs& starts, const Exprs& stops, const Ints& axes, const Ints& steps) {
  return slice_op(x, starts, stops, axes.empty() ? axis_range(0, std::ssize(starts)) : axes,
                  steps.empty() ? Ints(starts.size(), 1) : steps);
}

Tensor flip(const Tensor& x, const Ints& axes) {
  return slice(x, Exprs(axes.size(), beyond_any_axis), Exprs(axes.size(), -beyond_any_axis), axes,
               Ints(axes.size(), -1));
}

const auto pick_op = define("pick", {"index", "axis"}, [](const Tensor& x, const Expr& index, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  const Expr& size = x.dim(along);
  require((-size <= index) & (index < size), "index {} is out of range for an axis of size {}", {index, size});
  const Expr place = select(index < 0, index + size, index);
  return compute(
      spliced(x.shape(), along, 1, {}), [&](const Index& i) { return x(spliced(i, along, 0, {place})); }, "pick");
});
Tensor pick(const Tensor& x, const Expr& index, int64_t axis) { return pick_op(x, index, axis); }

const auto split_op = define("split", {"sizes", "axis"}, [](const Tensor& x, const Exprs& sizes, int64_t axis) {
  if (sizes.empty()) fail("cannot split into no parts");
  require_sizes(sizes);
  const int along = normalize_axis(axis, x.rank());
  Tensors parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    const auto element = [&](const Index& i) { return x(replaced(i, along, start + i[along])); };
    parts.push_back(compute(replaced(x.shape(), along, size), element, "split"));
    start = start + size;
  }
  require(eq(start, x.dim(along)), "the parts add up to {}, but the axis has size {}", {start, x.dim(along)});
  return parts;
});
Tensors split(const Tensor& x, const Exprs& sizes, int64_t axis) { return split_op(x, sizes, axis); }

const auto pad_op = define(
    "pad", {"before", "after", "mode"},
    [](const Tensor& x, const OptionalTensor& value, const Exprs& before, const Exprs& after, const std::string& mode) {
      require_option(mode, {"constant", "edge", "reflect", "wrap"}, "mode");
      require_length(before.size(), x.rank(), "the padding before");
      require_length(after.size(), x.rank(), "the padding after");
      require_type({x, value}, anything);
      if (value.defined()) require_rank(value, 0, "the padding value");
      const Ints axes = axis_range(0, x.rank());
      const Shape shape = mapped(axes, [&](int64_t d) { return before[d] + x.dim(d) + after[d]; });
      require_sizes(shape);

      if (mode != "constant") {
        Tensor result = x;
        for (int d = 0; d < x.rank(); ++d) {
          if (!before[d].is(0) || !after[d].is(0)) result = with_border(result, d, before[d], after[d], mode);
        }
        return result;
      }
      const auto element = [&](Index i) {
        for (const int64_t d : axes) i[d] = i[d] - before[d];
        return x.padded(i, value.defined() ? value(Index{}) : constant(x.dtype(), 0));
      };
      return compute(shape, element, "pad");
    });
Tensor pad(const Tensor& x, const Exprs& before, const Exprs& after, const std::string& mode, const Tensor& value) {
  return pad_op(x, value, before, after, mode);
}

const auto triangle_op = define("triangle", {"k", "upper"}, [](const Tensor& x, const Expr& k, bool upper) {
  require_rank_at_least(x, 2, "the input");
  const auto element = [&](const Index& i) {
    const Expr diagonal = i[x.rank() - 1] - i[x.rank() - 2];
    return select(upper ? diagonal >= k : diagonal <= k, x(i), constant(x.dtype(), 0));
  };
  return compute(x.shape(), element, "triangle");
});
Tensor tril(const Tensor& x, const Expr& k) { return triangle_op(x, k, false); }
Tensor triu(const Tensor& x, const Expr& k) { return triangle_op(x, k, true); }

}  // namespace tenfold::ops
