#include "ops/indexing.h"

#include "ops/broadcast.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/data_indices.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "support/lists.h"

namespace tenfold::ops {

const auto take_op = define("take", {"axis"}, [](const Tensor& x, const Tensor& indices, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  const DataIndices place(indices, x.dim(along));
  const auto element = [&](const Index& i) {
    return x(spliced(i, along, indices.rank(), {place(part(i, along, along + indices.rank()))}));
  };
  return compute(spliced(x.shape(), along, 1, indices.shape()), element, "take");
});
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int64_t> axis) {
  return take_op(axis ? x : reshape(x, {x.size()}), indices, axis.value_or(0));
}

const auto gather_elements_op = define(
    "gather_elements", {"axis", "shape"}, [](const Tensor& x, const Tensor& indices, int64_t axis, const Shape& shape) {
      const int along = normalize_axis(axis, x.rank());
      require_length(shape.size(), x.rank(), "the shape of the indices");
      require_broadcast(indices.shape(), shape);
      require_within(shape, x.shape(), along);
      const DataIndices place(indices, x.dim(along));
      const auto element = [&](const Index& i) {
        return x(replaced(i, along, place(broadcast_index(indices.shape(), shape, i))));
      };
      return compute(shape, element, "gather_elements");
    });
Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis, const Shape& shape) {
  return gather_elements_op(x, indices, axis, shape.empty() ? indices.shape() : shape);
}

const auto take_along_axis_op =
    define("take_along_axis", {"axis"}, [](const Tensor& x, const Tensor& indices, int64_t axis) {
      require_rank(indices, x.rank(), "the indices");
      const int along = normalize_axis(axis, x.rank());
      const Shape shape = broadcast_shapes(replaced(x.shape(), along, 1), indices.shape());
      return gather_elements(broadcast_to(x, replaced(shape, along, x.dim(along))), indices, along, shape);
    });
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  return take_along_axis_op(x, indices, axis);
}

const auto gather_nd_op =
    define("gather_nd", {"batch_dims"}, [](const Tensor& x, const Tensor& indices, int64_t batch_dims) {
      if (batch_dims < 0 || batch_dims >= std::min(x.rank(), indices.rank())) {
        fail("{} and {} cannot share {} batch axes", to_string(x.shape()), to_string(indices.shape()), batch_dims);
      }
      require_shape(indices, spliced(indices.shape(), 0, batch_dims, part(x.shape(), 0, batch_dims)), "the indices");
      const DataCoordinates place(indices, -1, tail(x.shape(), batch_dims));
      const size_t outer = indices.rank() - 1;
      const auto element = [&](const Index& i) {
        return x(spliced(i, batch_dims, outer - batch_dims, place(part(i, 0, outer))));
      };
      return compute(joined(place.shape(), tail(x.shape(), batch_dims + place.count())), element, "gather_nd");
    });
Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_dims) {
  return gather_nd_op(x, indices, batch_dims);
}

const auto advanced_index_op =
    define("advanced_index", {"axes"}, [](const Tensor& x, const Tensors& indices, const Ints& axes) {
      require_length(axes.size(), indices.size(), "axes");
      const Ints indexed = normalize_axes(axes, x.rank());
      if (indexed.empty()) return x;
      if (!std::ranges::is_sorted(indexed)) fail("the indexed axes must be in order");

      const Shape common = broadcast_shapes(indices);
      const size_t first = indexed.back() - indexed.front() + 1 == std::ssize(indexed) ? indexed.front() : 0;
      Shape whole;
      for (int d = 0; d < x.rank(); ++d) {
        if (!contains(indexed, d)) whole.push_back(x.dim(d));
      }

      const auto element = [&](const Index& i) {
        const Index shared = part(i, first, first + common.size());
        Index source = spliced(i, first, common.size(), {});
        for (size_t a = 0; a < indexed.size(); ++a) {
          const DataIndices place(indices[a], x.dim(indexed[a]));
          source.insert(source.begin() + indexed[a], place(broadcast_index(indices[a].shape(), common, shared)));
        }
        return x(source);
      };
      return compute(spliced(whole, first, 0, common), element, "advanced_index");
    });
Tensor advanced_index(const Tensor& x, const Tensors& indices) {
  if (std::ssize(indices) > x.rank())
    fail("{} indices are too many for shape {}", indices.size(), to_string(x.shape()));
  const Ints axes = filtered(axis_range(0, std::ssize(indices)), [&](int64_t d) { return indices[d].defined(); });
  return advanced_index_op(x, mapped(axes, [&](int64_t d) { return indices[d]; }), axes);
}

const auto one_hot_op =
    define("one_hot", {"depth", "axis"}, [](const Tensor& indices, const Expr& depth, int64_t axis) {
      require_type({indices}, integers);
      require_sizes({depth});
      const int along = normalize_axis(axis, indices.rank() + 1);
      const auto element = [&](const Index& i) {
        const Expr index = cast(DType::Int64, indices(spliced(i, along, 1, {})));
        return eq(select(index < 0, index + depth, index), i[along]);
      };
      return compute(spliced(indices.shape(), along, 0, {depth}), element, "one_hot");
    });
Tensor one_hot(const Tensor& indices, const Expr& depth, int64_t axis) { return one_hot_op(indices, depth, axis); }

const auto reverse_prefixes_op =
    define("reverse_prefixes", {"axis", "batch_axis"},
           [](const Tensor& x, const Tensor& lengths, int64_t axis, int64_t batch_axis) {
             const Ints axes = normalize_axes({axis, batch_axis}, x.rank());
             require_shape(lengths, {x.dim(axes[1])}, "the lengths");
             const DataIndices length(lengths, x.dim(axes[0]) + 1, Negative::IsAnError, "length");
             return compute(x.shape(), [&](const Index& i) {
               const Expr &place = i[axes[0]], mirrored = length({i[axes[1]]}) - 1 - place;
               return x(replaced(i, axes[0], clamp_index(select(mirrored >= 0, mirrored, place), x.dim(axes[0]))));
             });
           });
Tensor reverse_prefixes(const Tensor& x, const Tensor& lengths, int64_t axis, int64_t batch_axis) {
  return reverse_prefixes_op(x, lengths, axis, batch_axis);
}

}  // namespace tenfold::ops
