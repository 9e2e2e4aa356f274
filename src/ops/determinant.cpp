#include "graph/loop_builder.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/linear_algebra.h"
#include "ops/positions.h"
#include "ops/shape.h"

namespace tenfold::ops {
namespace {

/// One step of Gaussian elimination on `m`, for the column `k`. Gives the pivot, negated if two rows were exchanged.
Expr eliminate(LoopBuilder& b, const ArrayRef& m, const Expr& k) {
  const auto from = [&](const Expr& first, const std::function<void(const Expr&)>& body) {
    b.range(m->shape[0] - first, [&](const Expr& i) { body(first + i); });
  };
  const ArrayRef best = b.buffer({}, DType::Int64, "best");
  b.write(best, {}, k);
  from(k + 1, [&](const Expr& r) {
    const Expr so_far = b.read(best, {}), candidate = b.read(m, {r, k});
    b.write(best, {}, select((abs(candidate) > abs(b.read(m, {so_far, k}))) | is_nan(candidate), r, so_far));
  });
  const Expr row = b.read(best, {});
  from(k, [&](const Expr& c) {
    const Expr upper = b.read(m, {k, c});
    b.write(m, {k, c}, b.read(m, {row, c}));
    b.write(m, {row, c}, upper);
  });
  const Expr pivot = b.read(m, {k, k});
  from(k + 1, [&](const Expr& r) {
    const Expr factor = select(eq(pivot, 0), 0, b.read(m, {r, k}) / pivot);
    from(k + 1, [&](const Expr& c) {
      const Expr upper = b.read(m, {k, c});
      b.write(m, {r, c}, b.read(m, {r, c}) - factor * upper);
    });
  });
  return select(eq(row, k), pivot, -pivot);
}

}  // namespace

const auto det_op = define("det", {}, [](const Tensor& x) {
  require_type({x}, floats);
  require_rank_at_least(x, 2, "the input");
  const Expr& n = x.dim(-1);
  require(eq(x.dim(-2), n), "a matrix of {} by {} has no determinant", {x.dim(-2), n});
  const Shape batch = part(x.shape(), 0, x.rank() - 2);
  const Tensor matrices = reshape(x, {product(batch), x.dim(-2), n});

  LoopBuilder b("det");
  const ArrayRef result = b.output({product(batch)}, DType::Float64);
  const auto one = [&](const Expr& i) {
    const ArrayRef m = b.buffer({n, n}, DType::Float64, "matrix");
    b.range(n, [&](const Expr& r) {
      b.range(n, [&](const Expr& c) { b.write(m, {r, c}, cast(DType::Float64, matrices(i, r, c))); });
    });
    b.write(result, {i}, 1);
    b.range(n, [&](const Expr& k) {
      const Expr pivot = eliminate(b, m, k);
      b.write(result, {i}, b.read(result, {i}) * pivot);
    });
  };
  b.range(product(batch), one, true);
  return astype(reshape(b.finish()[0], batch), x.dtype());
});
Tensor det(const Tensor& x) { return det_op(x); }

}  // namespace tenfold::ops
