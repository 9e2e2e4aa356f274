// Operators that reduce along axes, or normalize by such a reduction.
#include "expr/index.h"
#include "onnx/converters.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"

namespace tenfold::onnx {
namespace {

using Reduce = Tensor (*)(const Tensor&, const ops::Axes&, bool keepdims, bool exclude);
using Unary = Tensor (*)(const Tensor&);

/// `op` along the node's axes, which are an input from opset `since` on. No axes mean all of them.
Tensor reduce(Use& n, Reduce op, const Tensor& x, int64_t since = 18) {
  const Ints axes = n.axes(1, since).value_or(Ints());
  const bool noop = n.opset() >= since && n.flag("noop_with_empty_axes");
  return op(x, axes.empty() && !noop ? ops::Axes() : ops::Axes(axes), n.flag("keepdims", true), false);
}

Converter plain(Reduce op, int64_t since = 18) {
  return [=](Use& n) { return reduce(n, op, n[0], since); };
}

Tensor same(const Tensor& x) { return x; }

/// after(op(before(x))). Integers become floats if `after` needs that.
Converter composite(Unary before, Reduce op, Unary after, ops::Kinds needs = ops::floats) {
  return [=](Use& n) {
    const bool converts = !is_float(n[0].dtype()) && needs.letters == ops::floats.letters;
    const Tensor x = converts ? ops::astype(n[0], DType::Float64) : ops::widened(n[0]);
    return ops::astype(after(reduce(n, op, before(x))), n[0].dtype());
  };
}

Converter arg_extreme(decltype(&ops::argmax) op) {
  return [op](Use& n) {
    return op(n[0], n.integer("axis", 0), n.flag("keepdims", true), false, n.flag("select_last_index"));
  };
}

Converter running(decltype(&ops::cumsum) op) {
  return [op](Use& n) {
    const Ints axis = n.integers(1);
    ops::require_length(axis.size(), 1, "axis");
    return op(n[0], axis[0], n.flag("exclusive"), n.flag("reverse"));
  };
}

Converter global_pool(Reduce op) {
  return [op](Use& n) { return op(n[0], ops::axis_range(2, n[0].rank()), true, false); };
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  return ops::astype(ops::one_hot(ops::argmax(x, axis), x.dim(axis), axis), x.dtype());
}

/// Before opset 13, a row of Softmax and its kin is `axis` and all later axes together.
Converter along_rows(Tensor (*op)(const Tensor&, int64_t)) {
  return [op](Use& n) {
    if (n.opset() >= 13) return op(n[0], n.integer("axis", -1));
    const Shape& shape = n[0].shape();
    const int axis = normalize_axis(n.integer("axis", 1), n[0].rank());
    const Shape rows = ops::spliced(shape, axis, shape.size() - axis, {product(ops::tail(shape, axis))});
    return ops::reshape(op(ops::reshape(n[0], rows), axis), shape);
  };
}

Tensors batch_norm(Use& n) {
  const double epsilon = n.real("epsilon", 1e-5F), momentum = n.real("momentum", 0.9F);
  if (!n.flag("spatial", true)) {
    // Each element of a sample has statistics of its own.
    const auto flat = [&](size_t position) { return ops::reshape(n[position], {n[position].size()}); };
    const Tensor rows = ops::reshape(n[0], {n[0].dim(0), product(ops::tail(n[0].shape(), 1))});
    return {ops::reshape(ops::batch_norm(rows, flat(1), flat(2), flat(3), flat(4), epsilon), n[0].shape())};
  }
  if (!n.flag("training_mode")) return {ops::batch_norm(n[0], n[1], n[2], n[3], n[4], epsilon)};
  const Tensor x = ops::widened(n[0]), mean = ops::mean(x, 1, false, true), variance = ops::var(x, 1, false, true);
  const auto blended = [&](const Tensor& old, const Tensor& now) {
    return ops::astype(ops::astype(old, x.dtype()) * momentum + now * (1 - momentum), old.dtype());
  };
  return {ops::batch_norm(n[0], n[1], n[2], mean, variance, epsilon), blended(n[3], mean), blended(n[4], variance)};
}

/// The weighted negative of `log_chances`, [batch, classes, ...], at the node's labels.
Tensor label_loss(Use& n, const Tensor& log_chances) {
  const std::string reduction = n.text("reduction", "mean");
  ops::require_option(reduction, {"none", "sum", "mean"}, "reduction");
  ops::require_rank_at_least(log_chances, 2, "the input");
  ops::require_shape(n[1], ops::spliced(log_chances.shape(), 1, 1, {}), "the labels");
  ops::require_type({n[1]}, ops::integers);
  const Tensor given = ops::astype(n[1], DType::Int64), zero = ops::asarray(0, log_chances.dtype());
  const Tensor ignored = n.has("ignore_index")
                             ? ops::equal(given, ops::asarray(n.get<int64_t>("ignore_index"), DType::Int64))
                             : ops::full(given.shape(), 0, DType::Bool);
  const Tensor labels = ops::where(ignored, ops::asarray(0, DType::Int64), given);
  if (n.has_input(2)) ops::require_shape(n[2], {log_chances.dim(1)}, "the weights");
  const Tensor weights =
      ops::where(ignored, zero, n.has_input(2) ? ops::take(ops::widened(n[2]), labels, 0) : zero + 1);
  const Tensor chosen = ops::squeeze(ops::gather_elements(log_chances, ops::expand_dims(labels, {1}), 1), Ints{1});
  const Tensor losses = ops::where(ignored, zero, -chosen * weights);
  if (reduction == "none") return ops::astype(losses, n[0].dtype());
  return ops::astype(reduction == "sum" ? ops::sum(losses) : ops::sum(losses) / ops::sum(weights), n[0].dtype());
}

Tensors cross_entropy(Use& n) {
  const Tensor log_chances = ops::log_softmax(ops::widened(n[0]), 1);
  return {label_loss(n, log_chances), ops::astype(log_chances, n[0].dtype())};
}

Tensors layer_norm(Use& n) {
  n.only("stash_type", 1);
  const int axis = normalize_axis(n.integer("axis", -1), n[0].rank());
  const double epsilon = n.real("epsilon", 1e-5F);
  const Tensor y = ops::layer_norm(n[0], n[1], n.optional(2), epsilon, axis);
  if (n.output_count() == 1) return {y};
  const Tensor x = ops::astype(n[0], DType::Float32);
  const Ints axes = ops::axis_range(axis, x.rank());
  return {y, ops::mean(x, axes, true), ops::rsqrt(ops::var(x, axes, true) + epsilon)};
}

Tensor rms_norm(Use& n) {
  n.only("stash_type", 1);
  return ops::astype(ops::rms_norm(n[0], n[1], n.real("epsilon", 1e-5F), n.integer("axis", -1)), n[1].dtype());
}

Tensor group_norm(Use& n) {
  n.only("stash_type", 1);
  const int64_t groups = n.get<int64_t>("num_groups");
  const auto per_channel = [&](const Tensor& t) {
    if (n.opset() >= 21) return t;
    const Tensor repeated = ops::broadcast_to(ops::expand_dims(t, {1}), {groups, n[0].dim(1) / groups});
    return ops::reshape(repeated, {n[0].dim(1)});
  };
  return ops::group_norm(n[0], groups, per_channel(n[1]), per_channel(n[2]), n.real("epsilon", 1e-5F));
}

Tensor lp_normalization(Use& n) {
  const int64_t axis = n.integer("axis", -1), p = n.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  const Tensor x = ops::widened(n[0]), zero = ops::asarray(0, x.dtype());
  const Tensor norm = p == 1 ? ops::sum(ops::abs(x), axis, true) : ops::sqrt(ops::sum(ops::square(x), axis, true));
  return ops::astype(ops::where(ops::equal(norm, zero), zero, x / norm), n[0].dtype());
}

Tensor mean_variance_normalization(Use& n) {
  const Ints listed = n.has("axes") ? n.list("axes") : Ints{0, 2, 3};
  const ops::Axes axes = listed.empty() ? ops::Axes() : ops::Axes(listed);
  const Tensor x = ops::widened(n[0]);
  const Tensor deviation = ops::sqrt(ops::var(x, axes, true)) + n.real("epsilon", 1e-9F);
  return ops::astype((x - ops::mean(x, axes, true)) / deviation, n[0].dtype());
}

Tensor local_response_norm(Use& n) {
  return ops::local_response_norm(n[0], n.get<int64_t>("size"), n.real("alpha", 1e-4F), n.real("beta", 0.75),
                                  n.real("bias", 1));
}

}  // namespace

Conversions reduction_conversions() {
  return {
      {"ArgMax", 7, arg_extreme(ops::argmax)},
      {"ArgMin", 7, arg_extreme(ops::argmin)},
      {"BatchNormalization", 7, batch_norm},
      {"CumProd", 26, running(ops::cumprod)},
      {"CumSum", 11, running(ops::cumsum)},
      {"GlobalAveragePool", 7, global_pool(ops::mean)},
      {"GlobalMaxPool", 7, global_pool(ops::max)},
      {"GroupNormalization", 18, group_norm},
      {"Hardmax", 7, along_rows(hardmax)},
      {"InstanceNormalization", 7,
       [](Use& n) { return ops::group_norm(n[0], n[0].dim(1), n[1], n[2], n.real("epsilon", 1e-5F)); }},
      {"LRN", 7, local_response_norm},
      {"LayerNormalization", 17, layer_norm},
      {"LogCumSumExp", 29, [](Use& n) { return ops::logcumsumexp(n[0], n.integer("axis", 0)); }},
      {"LogSoftmax", 7, along_rows(ops::log_softmax)},
      {"LpNormalization", 7, lp_normalization},
      {"MeanVarianceNormalization", 9, mean_variance_normalization},
      {"NegativeLogLikelihoodLoss", 12, [](Use& n) { return label_loss(n, ops::widened(n[0])); }},
      {"RMSNormalization", 23, rms_norm},
      {"ReduceL1", 7, composite(ops::abs, ops::sum, same, ops::numbers)},
      {"ReduceL2", 7, composite(ops::square, ops::sum, ops::sqrt)},
      {"ReduceLogSum", 7, composite(same, ops::sum, ops::log)},
      {"ReduceLogSumExp", 7, composite(same, ops::logsumexp, same)},
      {"ReduceMax", 7, plain(ops::max)},
      {"ReduceMean", 7, plain(ops::mean)},
      {"ReduceMin", 7, plain(ops::min)},
      {"ReduceProd", 7, plain(ops::prod)},
      {"ReduceSum", 7, plain(ops::sum, 13)},
      {"ReduceSumSquare", 7, composite(ops::square, ops::sum, same, ops::numbers)},
      {"Softmax", 7, along_rows(ops::softmax)},
      {"SoftmaxCrossEntropyLoss", 12, cross_entropy},
  };
}

}  // namespace tenfold::onnx
