#include "ops/convolution.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/phases.h"
#include "ops/positions.h"
#include "ops/window.h"
#include "ops/winograd.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

void require_operands(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t groups) {
  require_type({x, weight, bias}, numbers);
  require_rank_at_least(x, 3, "the input");
  require_rank(weight, x.rank(), "the weight");
  if (groups < 1) fail("the number of groups must be positive, not {}", groups);
  require(eq(weight.dim(0) % groups, 0), "cannot divide {} filters into {} groups", {weight.dim(0), groups});
}

void require_channels(const Tensor& x, const Expr& channels) {
  require(eq(x.dim(1), channels), "the input has {} channels, but the weight is for {}", {x.dim(1), channels});
}

Reduction with_bias(const Reduction& products, const Tensor& bias, const Expr& output) {
  return bias.defined() ? products.init(widened(bias)(output)) : products;
}

Tensor direct(const Tensor& x, const Tensor& weight, const OptionalTensor& bias, const Ints& strides, const Exprs& pads,
              const Ints& dilations, int64_t groups) {
  require_operands(x, weight, bias, groups);
  const Expr &outputs = weight.dim(0), &inputs_per_group = weight.dim(1), outputs_per_group = outputs / groups;
  require_channels(x, inputs_per_group * groups);
  if (bias.defined()) require_shape(bias, {outputs}, "the bias");
  const Window window(spatial_shape(weight), strides, pads, dilations);

  const Tensor image = widened(x), filter = widened(weight);
  const Exprs tap = axes_over(window.size, "k");
  const Expr c = reduce_axis(inputs_per_group, "c");
  const auto element = [&](const Index& i) {
    const Expr &n = i[0], &o = i[1];
    const Expr channel = groups == 1 ? c : o / outputs_per_group * inputs_per_group + c;
    const Expr pixel = image.padded(joined({n, channel}, window.place(tail(i, 2), tap)), constant(image.dtype(), 0));
    return with_bias(sum(pixel * filter(joined({o, c}, tap)), joined(tap, {c})), bias, o);
  };
  return astype(compute(joined({x.dim(0), outputs}, window.positions(spatial_shape(x))), element, "conv"), x.dtype());
}

/// By tiles of at most `largest` outputs along each axis. Unless `forced`, only where that is quicker.
template <int64_t largest, bool forced>
Tensor by_tiles(const Target& target, const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                const Ints& strides, const Exprs& pads, const Ints& dilations, int64_t groups) {
  const Window window(spatial_shape(weight), strides, pads, dilations);
  const Ints tile = groups == 1 ? winograd_tile(target, x, weight, window, largest, forced) : Ints();
  return tile.empty() ? Tensor() : winograd(x, weight, bias, window, tile);
}

}  // namespace

const Builtin conv_op("conv", {"strides", "pads", "dilations", "groups"}, direct, "direct",
                      {{"winograd", "cpu", 1, by_tiles<4, false>},
                       {"winograd_2", "cpu", -1, by_tiles<2, true>},
                       {"winograd_4", "cpu", -1, by_tiles<4, true>}});
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const Ints& strides, const Exprs& pads,
            const Ints& dilations, int64_t groups) {
  return conv_op(x, weight, bias, strides, pads, dilations, groups);
}

namespace {

Tensor transposed(const Tensor& x, const Tensor& weight, const OptionalTensor& bias, const Ints& strides,
                  const Exprs& pads, const Ints& dilations, int64_t groups) {
  require_operands(x, weight, bias, groups);
  require_channels(x, weight.dim(0));
  const Expr &outputs_per_group = weight.dim(1), inputs_per_group = weight.dim(0) / groups;
  if (bias.defined()) require_shape(bias, {outputs_per_group * groups}, "the bias");
  const Window window(spatial_shape(weight), strides, pads, dilations);
  Shape shape = {x.dim(0), outputs_per_group * groups};
  for (int d = 0; d < window.rank(); ++d) {
    shape.push_back((x.dim(2 + d) - 1) * window.strides[d] + window.span(d) - window.before(d) - window.after(d));
  }
  require_sizes(shape);
  for (const Expr& size : spatial_shape(x)) require(size > 0, "the input cannot have a spatial axis of size 0");

  const Tensor image = widened(x), filter = widened(weight);
  const Exprs tap = axes_over(window.size, "k");
  const Expr c = reduce_axis(inputs_per_group, "c");
  const auto element = [&](const Index& i) {
    const Expr &n = i[0], &o = i[1];
    const Expr channel = o / outputs_per_group * inputs_per_group + c;
    const auto [position, exists] = window.position_with(tap, tail(i, 2));
    const Expr pixel = image.padded(joined({n, channel}, position), constant(image.dtype(), 0));
    const Expr product = pixel * filter(joined({channel, o % outputs_per_group}, tap));
    return with_bias(sum(product, joined(tap, {c})).where(exists), bias, o);
  };
  return astype(compute(shape, element, "conv_transpose"), x.dtype());
}

Tensor by_phases(const Target&, const Tensor& x, const Tensor& weight, const OptionalTensor& bias, const Ints& strides,
                 const Exprs& pads, const Ints& dilations, int64_t groups) {
  const Shape shape = transposed(x, weight, bias, strides, pads, dilations, groups).shape();
  return conv_transpose_by_phases(x, weight, bias, Window(spatial_shape(weight), strides, pads, dilations), groups,
                                  shape);
}

}  // namespace

const Builtin conv_transpose_op("conv_transpose", {"strides", "pads", "dilations", "groups"}, transposed, "direct",
                                {{"phases", "", 1, by_phases}});
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias, const Ints& strides, const Exprs& pads,
                      const Ints& dilations, int64_t groups) {
  return conv_transpose_op(x, weight, bias, strides, pads, dilations, groups);
}

}  // namespace tenfold::ops
