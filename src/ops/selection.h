// Operators that keep some elements and drop the rest, so that the size of their result depends on data.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// The int64 coordinates, [axes, count], of the elements of `x` that are not zero, in row-major order.
Tensor nonzero(const Tensor& x);
/// The slices of `x` along `axis` for which the bool vector `condition` holds. Without an axis, x is flattened first.
Tensor compress(const Tensor& condition, const Tensor& x, std::optional<int64_t> axis = std::nullopt);
/// For each image and class, goes through the `boxes`, [images, boxes, (y1, x1, y2, x2)], by falling `scores`, [images,
/// classes, boxes], and keeps up to `limit` whose intersection over union with each kept one is at most `overlap`. Only
/// scores above `threshold`, if it is given, count; these three are scalars. Gives [kept, (image, class, box)].
Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Tensor& limit, const Tensor& overlap,
                           const Tensor& threshold = {});

}  // namespace tenfold::ops
