// Operators that cut a part out of a tensor or put a border around it, at places that don't depend on data.
#pragma once

#include "graph/tensor.h"

namespace tenfold::ops {

/// `x`[`starts`:`stops`:`steps`] along each of `axes`. Negative places count from the end, and are then clamped to the
/// axis. By default the axes are the first ones, and the steps are 1.
Tensor slice(const Tensor& x, const Exprs& starts, const Exprs& stops, const Ints& axes = {}, const Ints& steps = {});
/// The slice of `x` at `index` along `axis`, without that axis. A negative index counts from the end.
Tensor pick(const Tensor& x, const Expr& index, int64_t axis = 0);
/// `x` reversed along `axes`.
Tensor flip(const Tensor& x, const Ints& axes);
/// `x` cut along `axis` into parts of the given `sizes`, which must add up to its size.
Tensors split(const Tensor& x, const Exprs& sizes, int64_t axis = 0);
/// `x` with `before`[d] and `after`[d] more elements along each axis d; negative amounts crop. By `mode`, they are the
/// "constant" `value` (a scalar, 0 by default), repeat the "edge", "reflect" about it, or "wrap" around.
Tensor pad(const Tensor& x, const Exprs& before, const Exprs& after, const std::string& mode = "constant",
           const Tensor& value = {});
/// The matrices in the last two axes of `x`, with zeros above the diagonal that is `k` places above the main one.
Tensor tril(const Tensor& x, const Expr& k = 0);
/// The matrices in the last two axes of `x`, with zeros below the diagonal that is `k` places above the main one.
Tensor triu(const Tensor& x, const Expr& k = 0);

}  // namespace tenfold::ops
