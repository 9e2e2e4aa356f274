#include "ops/normalization.h"

#include "ops/broadcast.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/pointwise.h"
#include "ops/positions.h"
#include "ops/rows.h"
#include "ops/shape.h"
#include "ops/transcendental.h"

namespace tenfold::ops {

const auto softmax_op = define("softmax", {"axis"}, [](const Tensor& x, int64_t axis) {
  require_type({x}, floats);
  const Rows rows(x.shape(), {axis});
  const Tensor values = widened(x), peak = rows.reduce(tenfold::max, values, "softmax_peak");
  const Tensor weight =
      compute(x.shape(), [&](const Index& i) { return exp(values(i) - peak(rows.row(i))); }, "softmax_exp");
  const Tensor share = reciprocal(rows.reduce(tenfold::sum, weight, "softmax_sum"));
  return compute(x.shape(), [&](const Index& i) { return cast(x.dtype(), weight(i) * share(rows.row(i))); }, "softmax");
});
Tensor softmax(const Tensor& x, int64_t axis) { return softmax_op(x, axis); }

const auto log_softmax_op = define("log_softmax", {"axis"}, [](const Tensor& x, int64_t axis) {
  require_type({x}, floats);
  const Rows rows(x.shape(), {axis});
  const Tensor values = widened(x), peak = rows.reduce(tenfold::max, values, "softmax_peak");
  const auto shifted = [&](const Index& i) { return values(i) - peak(rows.row(i)); };
  // The peak's own term of 1 stays out of the sum, so that a probability near 1 keeps its digits.
  const Expr zero = constant(values.dtype(), 0), k = reduce_axis(rows.length());
  const auto add = [](const Exprs& a, const Exprs& b) { return Exprs{a[0] + b[0], a[1] + b[1]}; };
  const auto terms = [&](const Index& row) {
    const Expr distance = shifted(rows.element(row, {k})), is_peak = eq(distance, 0);
    return reduce(reducer(add, {zero, zero}), {select(is_peak, 0, exp(distance)), cast(values.dtype(), is_peak)}, {k});
  };
  const Tensors sums = compute_tuple(rows.shape(), terms, "softmax_sum");
  const Tensor offset = log1p(sums[1] - 1 + sums[0]);
  return compute(
      x.shape(), [&](const Index& i) { return cast(x.dtype(), shifted(i) - offset(rows.row(i))); }, "log_softmax");
});
Tensor log_softmax(const Tensor& x, int64_t axis) { return log_softmax_op(x, axis); }

namespace {

/// Batch normalization, with the gain of each channel in a stage of its own if `hoist`.
template <bool hoist>
Tensor normalize_channels(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                          const Tensor& variance, const Tensor& epsilon, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  for (const Tensor& t : {x, scale, bias, mean, variance, epsilon}) require_type({t}, floats);
  for (const Tensor& t : {scale, bias, mean, variance}) require_shape(t, {x.dim(along)}, "each statistic");
  require_rank(epsilon, 0, "epsilon");

  const auto read = [&](const Tensor& t, const Index& i) { return cast(working_type(x.dtype()), t(i)); };
  Rows::Formula gain = [&](const Index& c) { return read(scale, c) / sqrt(read(variance, c) + read(epsilon, {})); };
  if (hoist) gain = compute({x.dim(along)}, gain, "batch_norm_gain");
  const auto element = [&](const Index& i) {
    const Index c = {i[along]};
    return cast(x.dtype(), fma(read(x, i) - read(mean, c), gain(c), read(bias, c)));
  };
  return compute(x.shape(), element, "batch_norm");
}

/// A GPU has arithmetic to spare, and saves a launch by taking the root for each element.
template <class... Parameters>
Tensor inline_root(const Target&, Parameters... arguments) {
  return normalize_channels<false>(arguments...);
}

/// `centered` divided by the root of its mean square in each row, then scaled and shifted into the type of `x`.
Tensor rescale_rows(const Tensor& x, const Rows& rows, const Rows::Formula& centered, const Tensor& scale,
                    const Tensor& bias, double epsilon, std::string name) {
  for (const Tensor& t : {scale, bias}) {
    require_type({t}, floats);
    if (t.defined()) require_broadcast(t.shape(), x.shape());
  }
  const Tensor squares =
      rows.reduce(tenfold::sum, [&](const Index& i) { return centered(i) * centered(i); }, "squares");
  const DType working = squares.dtype();
  const auto gain_of = [&](const Index& r) { return 1 / sqrt(squares(r) / cast(working, rows.length()) + epsilon); };
  const Tensor gain = compute(rows.shape(), gain_of, "inverse_deviation");

  const auto element = [&](const Index& i) {
    const auto read = [&](const Tensor& t) { return cast(working, broadcast_load(t, x.shape(), i)); };
    Expr value = centered(i) * gain(rows.row(i));
    if (scale.defined()) value = value * read(scale);
    if (bias.defined()) value = value + read(bias);
    return cast(x.dtype(), value);
  };
  return compute(x.shape(), element, std::move(name));
}

Rows trailing_rows(const Tensor& x, int64_t axis) {
  require_type({x}, floats);
  return Rows(x.shape(), axis_range(normalize_axis(axis, x.rank()), x.rank()));
}

}  // namespace

const Builtin batch_norm_op("batch_norm", {"axis"}, normalize_channels<true>, "hoisted",
                            {{"inline", "gpu", 1, inline_root}});
Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  const Tensor& epsilon, int64_t axis) {
  return batch_norm_op(x, scale, bias, mean, variance, epsilon, axis);
}
Tensor batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double epsilon, int64_t axis) {
  return batch_norm(x, scale, bias, mean, variance, asarray(epsilon, working_type(x.dtype())), axis);
}

const auto layer_norm_op =
    define("layer_norm", {"epsilon", "axis"},
           [](const Tensor& x, const OptionalTensor& scale, const OptionalTensor& bias, double epsilon, int64_t axis) {
             const Rows rows = trailing_rows(x, axis);
             const Tensor values = widened(x), mean = rows.mean(values, "mean");
             const auto centered = [&](const Index& i) { return values(i) - mean(rows.row(i)); };
             return rescale_rows(x, rows, centered, scale, bias, epsilon, "layer_norm");
           });
Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, double epsilon, int64_t axis) {
  return layer_norm_op(x, scale, bias, epsilon, axis);
}

const auto rms_norm_op = define(
    "rms_norm", {"epsilon", "axis"}, [](const Tensor& x, const OptionalTensor& scale, double epsilon, int64_t axis) {
      return rescale_rows(x, trailing_rows(x, axis), widened(x), scale, {}, epsilon, "rms_norm");
    });
Tensor rms_norm(const Tensor& x, const Tensor& scale, double epsilon, int64_t axis) {
  return rms_norm_op(x, scale, epsilon, axis);
}

const auto group_norm_op = define(
    "group_norm", {"groups", "epsilon"},
    [](const Tensor& x, const Tensor& scale, const Tensor& bias, const Expr& groups, double epsilon) {
      require_rank_at_least(x, 2, "the input");
      const Expr& channels = x.dim(1);
      require((groups > 0) & eq(channels % groups, 0), "cannot divide {} channels into {} groups", {channels, groups});
      for (const Tensor& t : {scale, bias}) require_shape(t, {channels}, "each of scale and bias");

      const Shape grouped = {groups, groups == channels ? 1 : channels / groups};
      const Shape per_channel = spliced(Shape(x.rank() - 2, 1), 0, 0, grouped);
      const Tensor rows = reshape(x, spliced(x.shape(), 1, 1, grouped));
      return reshape(layer_norm(rows, reshape(scale, per_channel), reshape(bias, per_channel), epsilon, 2), x.shape());
    });
Tensor group_norm(const Tensor& x, const Expr& groups, const Tensor& scale, const Tensor& bias, double epsilon) {
  return group_norm_op(x, scale, bias, groups, epsilon);
}

const auto local_response_norm_op = define(
    "local_response_norm", {"size", "alpha", "beta", "bias"},
    [](const Tensor& x, int64_t size, double alpha, double beta, double bias) {
      require_type({x}, floats);
      require_rank_at_least(x, 2, "the input");
      if (size < 1) fail("the size must be positive, not {}", size);
      const Tensor values = widened(x), squares = square(values);
      const Expr k = reduce_axis(size), zero = constant(values.dtype(), 0);
      const auto nearby = [&](const Index& i) {
        return sum(squares.padded(replaced(i, 1, i[1] + k - (size - 1) / 2), zero), {k});
      };
      const Tensor base = bias + alpha / static_cast<double>(size) * compute(x.shape(), nearby, "nearby_squares");
      return astype(values / power(base, asarray(beta, base.dtype())), x.dtype());
    });
Tensor local_response_norm(const Tensor& x, int64_t size, double alpha, double beta, double bias) {
  return local_response_norm_op(x, size, alpha, beta, bias);
}

}  // namespace tenfold::ops
