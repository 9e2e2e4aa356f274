#include "ops/running.h"

#include "graph/loop_builder.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "ops/scalar_functions.h"
#include "ops/shape.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

using Fold = Reduction (*)(const Expr&, Exprs);

/// Up to this length, a reduction for each element is quicker than a loop, because it vectorizes and fuses.
constexpr int64_t short_length = 8;
/// As many terms as a reduction adds in a row, before the planner cuts it into blocks.
constexpr int64_t longest_plain_sum = 1024;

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

/// A task walks down a strip of columns, whose totals stay in L1.
template <Fold fold>
Tensor in_one_pass(const Target& target, const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  const int along = normalize_axis(axis, x.rank());
  const Shape leading = part(x.shape(), 0, along), trailing = tail(x.shape(), along + 1);
  const Expr &length = x.dim(along), columns = product(trailing);
  if (proven(length <= short_length)) return {};
  // A long sum keeps its digits in float64.
  const DType wide = fold == Fold(tenfold::sum) && is_float(x.dtype()) ? DType::Float64 : widened(x).dtype();
  const auto combine = [](const Expr& a, const Expr& b) { return fold(a, {}).reducer({a}, {cast(a.dtype(), b)})[0]; };
  const auto identity = [](DType dtype) { return fold(constant(dtype, 0), {}).reducer.identity[0]; };

  LoopBuilder b(current_operator(), true);
  const ArrayRef result = b.output(x.shape(), x.dtype());
  const int64_t strip = target.l1_bytes / 4 / size_of(wide);
  const auto walk = [&](const Expr& row, const Expr& first) {
    const auto place = [&](const Expr& step, const Expr& i) {
      return joined(joined(unflatten_index(row, leading), {reverse ? length - 1 - step : step}),
                    unflatten_index(first + i, trailing));
    };
    const auto each_column = [&](const std::function<void(const Expr&)>& body) {
      columns.is(1) ? body(0) : b.vectors(minimum(columns - first, strip), target.lanes(x.dtype()), body);
    };
    const auto with_totals = [&] {
      const ArrayRef totals = b.buffer(columns.is(1) ? Shape() : Shape{minimum(columns, strip)}, wide, "totals");
      const auto slot = [&](const Expr& i) { return Index(totals->shape.size(), i); };
      each_column([&](const Expr& i) { b.write(totals, slot(i), identity(wide)); });
      b.range(length, [&](const Expr& j) {
        each_column([&](const Expr& i) {
          const Expr before = b.read(totals, slot(i)), after = combine(before, x(place(j, i)));
          b.write(totals, slot(i), after);
          b.write(result, place(j, i), cast(x.dtype(), exclusive ? before : after));
        });
      });
    };
    // Where its own type will do, the last row of the result serves as the totals.
    const auto in_place = [&] {
      each_column(
          [&](const Expr& i) { b.write(result, place(0, i), exclusive ? identity(x.dtype()) : x(place(0, i))); });
      b.range(length - 1, [&](const Expr& j) {
        each_column([&](const Expr& i) {
          b.write(result, place(j + 1, i), combine(b.read(result, place(j, i)), x(place(exclusive ? j : j + 1, i))));
        });
      });
    };
    if (columns.is(1) || is_half(x.dtype())) return with_totals();
    b.if_((length > 0) & (length <= longest_plain_sum), in_place, with_totals);
  };
  const auto strips = [&](const Expr& row) {
    b.range(ceil_div(columns, strip), [&](const Expr& number) { walk(row, number * strip); }, true);
  };
  b.range(product(leading), strips, true);
  return b.finish()[0];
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
