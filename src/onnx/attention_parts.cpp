#include "onnx/attention_parts.h"

#include "expr/index.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"

namespace tenfold::onnx {

Tensor split_heads(const Tensor& x, int64_t heads) {
  ops::require_rank(x, 3, "an input with its heads side by side");
  if (heads < 1) fail("the number of heads must be positive, not {}", heads);
  return ops::reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Tensor join_heads(const Tensor& x) { return ops::reshape(x, {x.dim(0), x.dim(1), product(ops::tail(x.shape(), 2))}); }

Tensor shared_by(const Tensor& x, const Expr& heads, int axis) {
  require(eq(heads % x.dim(axis), 0), "{} heads cannot share {}", {heads, x.dim(axis)});
  return heads == x.dim(axis) ? x : ops::repeat(x, heads / x.dim(axis), axis);
}

Tensor as_bias(const Tensor& allowed, DType dtype) {
  return ops::where(allowed, ops::asarray(0, dtype), ops::asarray(lowest(dtype), dtype));
}

Tensor attention_scores(const Tensor& queries, const Tensor& keys, std::optional<double> scale) {
  const Tensor columns = ops::swapaxes(shared_by(ops::astype(keys, queries.dtype()), queries.dim(1), 1), 2, 3);
  return ops::matmul(queries, columns) * (scale ? *scale : 1 / sqrt(cast(DType::Float64, queries.dim(3))));
}

Tensor soft_capped(Use& n, const Tensor& scores) {
  const double cap = n.real("softcap", 0);
  return cap > 0 ? ops::tanh(scores / cap) * cap : scores;
}

Tensor weighted_values(const Tensor& weights, const Tensor& values, const Tensor& lengths) {
  const Tensor rows = shared_by(ops::astype(values, weights.dtype()), weights.dim(1), 1);
  return lengths.defined() ? ops::weighted_rows(weights, rows, lengths) : ops::matmul(weights, rows);
}

}  // namespace tenfold::onnx
