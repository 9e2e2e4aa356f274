#include "ops/shape.h"

#include "ops/broadcast.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

Exprs factors_of(const Shape& shape) {
  Exprs factors;
  for (const Expr& size : shape) factors = joined(factors, size.op() == Op::Mul ? size->args : Exprs{size});
  return factors;
}

/// `shape` with its -1, if it has one, replaced by what is left of `from`. Shared factors are cancelled first, which
/// the simplifier can't do because they may be 0.
Shape infer_missing_size(const Shape& from, const Shape& shape) {
  const int missing = position(shape, Expr(-1));
  if (missing < 0) return shape;
  const Shape given = spliced(shape, missing, 1, {});
  if (contains(given, Expr(-1))) fail("only one size in {} can be -1", to_string(shape));
  if (contains(given, Expr(0))) fail("cannot infer the -1 in {}, which also has a 0", to_string(shape));

  Exprs dividend = factors_of(from), divisor;
  for (const Expr& factor : factors_of(given)) {
    if (const int shared = position(dividend, factor); shared >= 0) {
      dividend.erase(dividend.begin() + shared);
    } else {
      divisor.push_back(factor);
    }
  }
  return replaced(shape, missing, product(dividend) / product(divisor));
}

/// The index into `from` of the element at `index` of `to`. Runs of axes with equal sizes are mapped apart, so that
/// division and remainder appear only where an axis is really split.
Index reshaped_index(const Shape& from, const Shape& to, const Index& index) {
  if (!from.empty() && !to.empty() && from.back() == to.back()) {
    const size_t last = to.size() - 1;
    return joined(reshaped_index(part(from, 0, from.size() - 1), part(to, 0, last), part(index, 0, last)),
                  {index[last]});
  }
  for (size_t f = 0; f <= from.size(); ++f) {
    const Expr size = product(part(from, 0, f));
    for (size_t t = 0; t <= to.size(); ++t) {
      const bool proper = f + t > 0 && f + t < from.size() + to.size();
      if (!proper || size != product(part(to, 0, t))) continue;
      return joined(reshaped_index(part(from, 0, f), part(to, 0, t), part(index, 0, t)),
                    reshaped_index(tail(from, f), tail(to, t), tail(index, t)));
    }
  }
  return unflatten_index(flatten_index(index, to), from);
}

void require_blocks(const Tensor& x, int64_t block, const std::string& mode) {
  require_rank(x, 4, "the input");
  require_option(mode, {"DCR", "CRD"}, "mode");
  if (block < 1) fail("the block size must be positive, not {}", block);
}

}  // namespace

const auto reshape_op = define("reshape", {"shape"}, [](const Tensor& x, const Shape& requested) {
  const Shape shape = infer_missing_size(x.shape(), requested);
  require_sizes(shape);
  if (x.size() != product(shape)) {
    require(eq(x.size(), product(shape)),
            fmt::format("cannot reshape {}, which has {{}} elements, to {}", shown(x.shape()), shown(requested)),
            {x.size()});
  }
  return compute(shape, [&](const Index& i) { return x(reshaped_index(x.shape(), shape, i)); }, "reshape");
});
Tensor reshape(const Tensor& x, const Shape& shape) { return shape == x.shape() ? x : reshape_op(x, shape); }

const auto squeeze_op = define("squeeze", {"axes"}, [](const Tensor& x, const Ints& axes) {
  const Ints dropped = normalize_axes(axes, x.rank());
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    if (contains(dropped, d)) {
      require(eq(x.dim(d), 1), "cannot squeeze axis {}, whose size is {}", {d, x.dim(d)});
    } else {
      shape.push_back(x.dim(d));
    }
  }
  const auto element = [&](Index i) {
    for (int d = 0; d < x.rank(); ++d) {
      if (contains(dropped, d)) i.insert(i.begin() + d, 0);
    }
    return x(i);
  };
  return compute(shape, element, "squeeze");
});
Tensor squeeze(const Tensor& x, const std::optional<Ints>& axes) {
  return squeeze_op(x, axes.value_or(filtered(axis_range(0, x.rank()), [&](int64_t d) { return x.dim(d).is(1); })));
}

Tensor expand_dims(const Tensor& x, const Ints& axes) {
  Ints added = normalize_axes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(added);
  Shape shape = x.shape();
  for (const int64_t d : added) shape.insert(shape.begin() + d, 1);
  return reshape(x, shape);
}

const auto transpose_op = define("transpose", {"axes"}, [](const Tensor& x, const Ints& axes) {
  require_length(axes.size(), x.rank(), "the permutation");
  const Ints order = normalize_axes(axes, x.rank());
  const auto element = [&](const Index& i) {
    return x(mapped(axis_range(0, x.rank()), [&](int64_t d) { return i[position(order, d)]; }));
  };
  return compute(mapped(order, [&](int64_t d) { return x.dim(d); }), element, "transpose");
});
Tensor transpose(const Tensor& x, const Ints& axes) {
  const Ints all = axis_range(0, x.rank());
  return transpose_op(x, axes.empty() ? Ints(all.rbegin(), all.rend()) : axes);
}

Tensor swapaxes(const Tensor& x, int64_t first, int64_t second) {
  Ints order = axis_range(0, x.rank());
  std::swap(order[normalize_axis(first, x.rank())], order[normalize_axis(second, x.rank())]);
  return transpose(x, order);
}

const auto broadcast_to_op = define("broadcast_to", {"shape"}, [](const Tensor& x, const Shape& shape) {
  require_sizes(shape);
  require_broadcast(x.shape(), shape);
  return compute(shape, [&](const Index& i) { return broadcast_load(x, shape, i); }, "broadcast");
});
Tensor broadcast_to(const Tensor& x, const Shape& shape) { return shape == x.shape() ? x : broadcast_to_op(x, shape); }

const auto tile_op = define("tile", {"repeats"}, [](const Tensor& x, const Exprs& repeats) {
  require_length(repeats.size(), x.rank(), "repeats");
  require_sizes(repeats);
  const Ints axes = axis_range(0, x.rank());
  const auto element = [&](const Index& i) {
    return x(mapped(axes, [&](int64_t d) { return repeats[d].is(1) ? i[d] : i[d] % x.dim(d); }));
  };
  return compute(mapped(axes, [&](int64_t d) { return x.dim(d) * repeats[d]; }), element, "tile");
});
Tensor tile(const Tensor& x, const Exprs& repeats) { return tile_op(x, repeats); }

const auto concatenate_op = define("concatenate", {"axis"}, [](const Tensors& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  require_type(parts, anything);
  const int along = normalize_axis(axis, parts[0].rank());
  Expr total = 0;
  for (const Tensor& part : parts) {
    require_rank(part, parts[0].rank(), "each part");
    require_shape(part, replaced(parts[0].shape(), along, part.dim(along)), "each part");
    total = total + part.dim(along);
  }

  const auto element = [&](const Index& i) {
    Expr value, end = total;
    for (auto part = parts.rbegin(); part != parts.rend(); end = end - (part++)->dim(along)) {
      if (part->dim(along).is(0)) continue;
      const Expr here = (*part)(replaced(i, along, i[along] - (end - part->dim(along))));
      value = value.defined() ? select(i[along] < end, here, value) : here;
    }
    return value.defined() ? value : parts[0](i);
  };
  return compute(replaced(parts[0].shape(), along, total), element, "concatenate");
});
Tensor concatenate(const Tensors& parts, int64_t axis) { return concatenate_op(parts, axis); }

Tensor stack(const Tensors& parts, int64_t axis) {
  return concatenate(mapped(parts, [&](const Tensor& part) { return expand_dims(part, {axis}); }), axis);
}

const auto depth_to_space_op =
    define("depth_to_space", {"block", "mode"}, [](const Tensor& x, int64_t block, const std::string& mode) {
      require_blocks(x, block, mode);
      const Expr area = Expr(block) * block, channels = x.dim(1) / area;
      require(eq(x.dim(1) % area, 0), "{} channels don't fill blocks of {}", {x.dim(1), area});
      const auto element = [&](const Index& i) {
        const Expr place = i[2] % block * block + i[3] % block;
        return x(i[0], mode == "DCR" ? place * channels + i[1] : i[1] * area + place, i[2] / block, i[3] / block);
      };
      return compute({x.dim(0), channels, x.dim(2) * block, x.dim(3) * block}, element, "depth_to_space");
    });
Tensor depth_to_space(const Tensor& x, int64_t block, const std::string& mode) {
  return depth_to_space_op(x, block, mode);
}

const auto space_to_depth_op =
    define("space_to_depth", {"block", "mode"}, [](const Tensor& x, int64_t block, const std::string& mode) {
      require_blocks(x, block, mode);
      for (const int d : {2, 3}) require(eq(x.dim(d) % block, 0), "size {} is no multiple of {}", {x.dim(d), block});
      const Expr area = Expr(block) * block;
      const auto element = [&](const Index& i) {
        const Expr place = mode == "DCR" ? i[1] / x.dim(1) : i[1] % area;
        const Expr channel = mode == "DCR" ? i[1] % x.dim(1) : i[1] / area;
        return x(i[0], channel, i[2] * block + place / block, i[3] * block + place % block);
      };
      return compute({x.dim(0), x.dim(1) * area, x.dim(2) / block, x.dim(3) / block}, element, "space_to_depth");
    });
Tensor space_to_depth(const Tensor& x, int64_t block, const std::string& mode) {
  return space_to_depth_op(x, block, mode);
}

Tensor repeat(const Tensor& x, const Expr& count, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  const Tensor copies = broadcast_to(expand_dims(x, {along + 1}), spliced(x.shape(), along + 1, 0, {count}));
  return reshape(copies, replaced(x.shape(), along, x.dim(along) * count));
}

}  // namespace tenfold::ops
