#include "ops/reduction.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/rows.h"
#include "ops/scalar_functions.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

using Fold = Reduction (*)(const Expr&, Exprs);

/// The axes that a reduction's arguments name, in order.
Ints reduced_axes(const Tensor& x, const Axes& axis, bool exclude) {
  const Ints all = axis_range(0, x.rank()), named = normalize_axes(axis.list.value_or(all), x.rank());
  return filtered(all, [&](int64_t d) { return contains(named, d) != exclude; });
}

Tensor accumulate(Fold fold, const Tensor& x, const Rows& rows, std::string name) {
  require_type({x}, numbers);
  return astype(rows.reduce(fold, widened(x), std::move(name)), x.dtype());
}

Tensor extreme(Fold fold, const Tensor& x, const Rows& rows, std::string name) {
  require_type({x}, comparable);
  const Tensor values = x.dtype() == DType::Bool ? astype(x, DType::UInt8) : widened(x);
  return astype(rows.reduce(fold, values, std::move(name)), x.dtype());
}

/// Keeps the better of two pairs of value and place. The order is total, so any order of reduction gives one answer.
Reducer best_place(DType dtype, DType place_type, bool greatest, bool last) {
  const auto better = [&](const Exprs& a, const Exprs& b) {
    const Expr ahead = greatest ? a[0] > b[0] : a[0] < b[0];
    const Expr wins_ties = last ? a[1] > b[1] : a[1] < b[1];
    const Expr wins = select(is_nan(a[0]), (!is_nan(b[0])) | wins_ties, ahead | (eq(a[0], b[0]) & wins_ties));
    return Exprs{select(wins, a[0], b[0]), select(wins, a[1], b[1])};
  };
  // The identity's place loses every tie, so a row that holds nothing but the identity's value still gives a real one.
  return reducer(better,
                 {greatest ? lowest(dtype) : highest(dtype), last ? constant(place_type, -1) : highest(place_type)});
}

Tensor place_of_extreme(const Tensor& x, const Rows& rows, bool greatest, bool last) {
  require_type({x}, comparable);
  require(rows.length() > 0, "an empty axis has no greatest or least element");
  const Tensor values = x.dtype() == DType::Bool ? astype(x, DType::UInt8) : widened(x);
  const Exprs k = axes_over(rows.row_shape().empty() ? Shape{1} : rows.row_shape(), "k");
  // Places as narrow as the values fill the same lanes.
  const DType place_type = proven(rows.length() < INT32_MAX) ? DType::Int32 : DType::Int64;
  const auto best = [&](const Index& r) {
    return reduce(best_place(values.dtype(), place_type, greatest, last),
                  {values(rows.element(r, k)), cast(place_type, flatten_index(k, extents_of(k)))}, k);
  };
  return astype(compute_tuple(rows.shape(), best, greatest ? "argmax" : "argmin")[1], DType::Int64);
}

}  // namespace

const auto sum_op = define("sum", {"axes", "keepdims"}, [](const Tensor& x, const Ints& axes, bool keepdims) {
  return accumulate(tenfold::sum, x, Rows(x.shape(), axes, keepdims), "sum");
});
Tensor sum(const Tensor& x, const Axes& axis, bool keepdims, bool exclude) {
  return sum_op(x, reduced_axes(x, axis, exclude), keepdims);
}

const auto prod_op = define("prod", {"axes", "keepdims"}, [](const Tensor& x, const Ints& axes, bool keepdims) {
  return accumulate(tenfold::prod, x, Rows(x.shape(), axes, keepdims), "prod");
});
Tensor prod(const Tensor& x, const Axes& axis, bool keepdims, bool exclude) {
  return prod_op(x, reduced_axes(x, axis, exclude), keepdims);
}

const auto max_op = define("max", {"axes", "keepdims"}, [](const Tensor& x, const Ints& axes, bool keepdims) {
  return extreme(tenfold::max, x, Rows(x.shape(), axes, keepdims), "max");
});
Tensor max(const Tensor& x, const Axes& axis, bool keepdims, bool exclude) {
  return max_op(x, reduced_axes(x, axis, exclude), keepdims);
}

const auto min_op = define("min", {"axes", "keepdims"}, [](const Tensor& x, const Ints& axes, bool keepdims) {
  return extreme(tenfold::min, x, Rows(x.shape(), axes, keepdims), "min");
});
Tensor min(const Tensor& x, const Axes& axis, bool keepdims, bool exclude) {
  return min_op(x, reduced_axes(x, axis, exclude), keepdims);
}

const auto mean_op = define("mean", {"axes", "keepdims"}, [](const Tensor& x, const Ints& axes, bool keepdims) {
  require_type({x}, numbers);
  const Rows rows(x.shape(), axes, keepdims);
  if (is_float(x.dtype())) return astype(rows.mean(widened(x), "mean"), x.dtype());
  const DType wide = is_unsigned(x.dtype()) ? DType::UInt64 : DType::Int64;
  return astype(sum(astype(x, wide), axes, keepdims) / rows.length(), x.dtype());
});
Tensor mean(const Tensor& x, const Axes& axis, bool keepdims, bool exclude) {
  return mean_op(x, reduced_axes(x, axis, exclude), keepdims);
}

const auto var_op = define("var", {"axes", "keepdims"}, [](const Tensor& x, const Ints& axes, bool keepdims) {
  require_type({x}, floats);
  const Tensor values = widened(x);
  return astype(mean(square(values - mean(values, axes, true)), axes, keepdims), x.dtype());
});
Tensor var(const Tensor& x, const Axes& axis, bool keepdims, bool exclude) {
  return var_op(x, reduced_axes(x, axis, exclude), keepdims);
}

const auto logsumexp_op =
    define("logsumexp", {"axes", "keepdims"}, [](const Tensor& x, const Ints& axes, bool keepdims) {
      require_type({x}, floats);
      const Rows rows(x.shape(), axes, keepdims);
      const Tensor values = widened(x), peak = rows.reduce(tenfold::max, values, "peak");
      const auto shift = [&](const Index& r) { return select(scalar::is_infinite(peak(r)), 0, peak(r)); };
      const Tensor total =
          rows.reduce(tenfold::sum, [&](const Index& i) { return exp(values(i) - shift(rows.row(i))); }, "total");
      return compute(
          rows.shape(), [&](const Index& r) { return cast(x.dtype(), log(total(r)) + shift(r)); }, "logsumexp");
    });
Tensor logsumexp(const Tensor& x, const Axes& axis, bool keepdims, bool exclude) {
  return logsumexp_op(x, reduced_axes(x, axis, exclude), keepdims);
}

const auto argmax_op = define("argmax", {"axes", "keepdims", "select_last_index"},
                              [](const Tensor& x, const Ints& axes, bool keepdims, bool last) {
                                return place_of_extreme(x, Rows(x.shape(), axes, keepdims), true, last);
                              });
Tensor argmax(const Tensor& x, const Axes& axis, bool keepdims, bool exclude, bool select_last_index) {
  return argmax_op(x, reduced_axes(x, axis, exclude), keepdims, select_last_index);
}

const auto argmin_op = define("argmin", {"axes", "keepdims", "select_last_index"},
                              [](const Tensor& x, const Ints& axes, bool keepdims, bool last) {
                                return place_of_extreme(x, Rows(x.shape(), axes, keepdims), false, last);
                              });
Tensor argmin(const Tensor& x, const Axes& axis, bool keepdims, bool exclude, bool select_last_index) {
  return argmin_op(x, reduced_axes(x, axis, exclude), keepdims, select_last_index);
}

}  // namespace tenfold::ops
