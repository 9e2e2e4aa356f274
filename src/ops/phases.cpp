#include "ops/phases.h"

#include "graph/formula.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {

Tensor conv_transpose_by_phases(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window,
                                int64_t groups, const Shape& shape) {
  const Shape strides(window.strides.begin(), window.strides.end());
  Shape taps;
  for (int d = 0; d < window.rank(); ++d) {
    if (!(window.size[d] % strides[d]).is(0) || (window.dilations[d] > 1 && window.strides[d] > 1)) return {};
    taps.push_back(window.size[d] / strides[d]);
  }
  const Expr inputs = weight.dim(0) / groups, &outputs = weight.dim(1);
  const Shape channels = joined(joined({groups}, strides), {outputs});

  const auto regrouped = [&](const Index& i) {
    const Index channel = unflatten_index(i[0], channels);
    Index source = {channel[0] * inputs + i[1], channel.back()};
    for (int d = 0; d < window.rank(); ++d) source.push_back((taps[d] - 1 - i[2 + d]) * strides[d] + channel[1 + d]);
    return weight(source);
  };
  const Tensor filter = compute(joined({product(channels), inputs}, taps), regrouped, "phase_filters");
  Exprs reach;
  for (int d = 0; d < window.rank(); ++d) reach.push_back((taps[d] - 1) * window.dilations[d]);
  const Tensor phases = conv(widened(x), widened(filter), {}, {}, joined(reach, reach), window.dilations, groups);

  const auto interleaved = [&](const Index& i) {
    Index channel = {i[1] / outputs}, position;
    for (int d = 0; d < window.rank(); ++d) {
      channel.push_back((i[2 + d] + window.before(d)) % strides[d]);
      position.push_back((i[2 + d] + window.before(d)) / strides[d]);
    }
    const Expr c = flatten_index(joined(channel, {i[1] % outputs}), channels);
    const Expr value = phases.padded(joined({i[0], c}, position), constant(phases.dtype(), 0));
    return cast(x.dtype(), bias.defined() ? value + cast(value.dtype(), bias(i[1])) : value);
  };
  return compute(shape, interleaved, "interleave");
}

}  // namespace tenfold::ops
