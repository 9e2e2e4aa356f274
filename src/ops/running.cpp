#include "ops/running.h"

#include "graph/loop_builder.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "ops/scalar_functions.h"
#include "ops/shape.h"

namespace tenfold::ops {
namespace {

using Fold = Reduction (*)(const Expr&, Exprs);

/// Up to this length, a reduction for each element is quicker than a loop, because it vectorizes and fuses.
constexpr int64_t short_length = 8;

Reduction log_sum_exp(const Expr& value, Exprs axes) {
  const auto combine = [](const Exprs& a, const Exprs& b) {
    const Expr peak = maximum(a[0], b[0]);
    return Exprs{select(scalar::is_infinite(peak), peak, peak + scalar::log1p(exp(-abs(a[0] - b[0]))))};
  };
  return reduce(reducer(combine, {lowest(value.dtype())}), {value}, std::move(axes));
}

/// Each element is a reduction of its own, so the time grows with the square of the length.
template <Fold fold>
Tensor each_prefix(const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  require_type({x}, fold == log_sum_exp ? floats : numbers);
  const int along = normalize_axis(axis, x.rank());
  const Tensor values = widened(x);
  const auto from_start = [&](const Expr& place) { return reverse ? x.dim(along) - 1 - place : place; };
  const auto element = [&](const Index& i) {
    const Expr k = reduce_axis(from_start(i[along]) + (exclusive ? 0 : 1));
    return fold(values(replaced(i, along, from_start(k))), {k});
  };
  return astype(compute(x.shape(), element), x.dtype());
}

template <Fold fold>
Tensor in_one_pass(const Target&, const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  const int along = normalize_axis(axis, x.rank());
  const Expr &length = x.dim(along), inner = product(tail(x.shape(), along + 1));
  if (proven(length <= short_length)) return {};
  const Tensor rows = reshape(widened(x), {product(part(x.shape(), 0, along)), length, inner});
  // A long sum keeps its digits in float64.
  const DType wide = fold == Fold(tenfold::sum) && is_float(x.dtype()) ? DType::Float64 : rows.dtype();
  const Reducer combine = fold(constant(wide, 0), {}).reducer;

  LoopBuilder b(current_operator());
  const ArrayRef result = b.output(rows.shape(), rows.dtype());
  const auto run = [&](const Expr& row) {
    const ArrayRef totals = b.buffer(inner.is(1) ? Shape() : Shape{inner}, wide, "totals");
    const auto slot = [&](const Expr& i) { return inner.is(1) ? Index() : Index{i}; };
    b.range(inner, [&](const Expr& i) { b.write(totals, slot(i), combine.identity[0]); });
    b.range(length, [&](const Expr& j) {
      b.range(inner, [&](const Expr& i) {
        const Index place = {row, reverse ? length - 1 - j : j, i};
        const Expr before = b.read(totals, slot(i)), after = combine({before}, {cast(wide, rows(place))})[0];
        b.write(totals, slot(i), after);
        b.write(result, place, cast(rows.dtype(), exclusive ? before : after));
      });
    });
  };
  b.range(rows.dim(0), run, true);
  return astype(reshape(b.finish()[0], x.shape()), x.dtype());
}

/// The prefixes of `rows` along its middle axis, each from its own block and the totals of the blocks before. Those
/// are prefixes too, to a depth of `levels`, and only what is left then takes quadratic time.
template <Fold fold>
Tensor prefixes_by_blocks(const Tensor& rows, bool exclusive, int levels) {
  constexpr int64_t block = 32;
  const Expr& length = rows.dim(1);
  if (levels == 0 || proven(length <= block)) return each_prefix<fold>(rows, 1, exclusive, false);
  const Expr k = reduce_axis(block);
  const auto total = [&](const Index& i) {
    return fold(rows(i[0], i[1] * block + k, i[2]), {k}).where(i[1] * block + k < length);
  };
  const Tensor totals = compute(replaced(rows.shape(), 1, ceil_div(length, block)), total, "block_totals");
  const Tensor before = prefixes_by_blocks<fold>(totals, true, levels - 1);
  return compute(rows.shape(), [&](const Index& i) {
    const Expr number = i[1] / block, j = reduce_axis(i[1] % block + (exclusive ? 0 : 1));
    return fold(rows(i[0], number * block + j, i[2]), {j}).init(before(i[0], number, i[2]));
  });
}

template <Fold fold>
Tensor by_blocks(const Target&, const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  const int along = normalize_axis(axis, x.rank());
  const Shape shape = {product(part(x.shape(), 0, along)), x.dim(along), product(tail(x.shape(), along + 1))};
  const auto directed = [&](const Tensor& t) {
    return reverse ? compute(shape, [&](const Index& i) { return t(i[0], shape[1] - 1 - i[1], i[2]); }) : t;
  };
  const Tensor rows = prefixes_by_blocks<fold>(directed(reshape(widened(x), shape)), exclusive, 3);
  return astype(reshape(directed(rows), x.shape()), x.dtype());
}

template <Fold fold>
auto running(std::string name) {
  return Builtin(std::move(name), {"axis", "exclusive", "reverse"}, each_prefix<fold>, "each_prefix",
                 {{"one_pass", "cpu", 1, in_one_pass<fold>}, {"blocks", "gpu", 1, by_blocks<fold>}});
}

}  // namespace

const auto cumsum_op = running<tenfold::sum>("cumsum");
Tensor cumsum(const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  return cumsum_op(x, axis, exclusive, reverse);
}

const auto cumprod_op = running<tenfold::prod>("cumprod");
Tensor cumprod(const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  return cumprod_op(x, axis, exclusive, reverse);
}

const auto logcumsumexp_op = running<log_sum_exp>("logcumsumexp");
Tensor logcumsumexp(const Tensor& x, int64_t axis) { return logcumsumexp_op(x, axis, false, false); }

}  // namespace tenfold::ops
