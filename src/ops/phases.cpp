#include "ops/phases.h"

#include "graph/formula.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// Along one axis, the phases from `first` on that have equally many taps.
struct Run {
  int64_t first = 0, count = 0;
  Expr taps;
};

/// The phases of one run along each axis, which are the outputs of one convolution.
class Phases {
 public:
  Phases(const Tensor& x, const Tensor& weight, const Window& window, int64_t groups, std::vector<Run> runs)
      : runs_(std::move(runs)), dtype_(x.dtype()) {
    const Shape taps = mapped(runs_, [](const Run& run) { return run.taps; });
    if (contains(taps, Expr(0))) return;
    const Expr inputs = weight.dim(0) / groups;
    channels_ =
        joined(joined({groups}, mapped(runs_, [](const Run& run) { return Expr(run.count); })), {weight.dim(1)});
    const auto regrouped = [&](const Index& i) {
      const Index channel = unflatten_index(i[0], channels_);
      Index source = {channel[0] * inputs + i[1], channel.back()};
      for (int d = 0; d < window.rank(); ++d)
        source.push_back((taps[d] - 1 - i[2 + d]) * window.strides[d] + runs_[d].first + channel[1 + d]);
      return weight(source);
    };
    const Tensor filter = compute(joined({product(channels_), inputs}, taps), regrouped, "phase_filters");
    Exprs reach;
    for (int d = 0; d < window.rank(); ++d) reach.push_back((taps[d] - 1) * window.dilations[d]);
    results_ = conv(x, widened(filter), {}, {}, joined(reach, reach), window.dilations, groups);
  }

  /// The element of a sample's output channel, at `position` within `phase`.
  Expr operator()(const Expr& sample, const Expr& output, const Index& phase, const Index& position) const {
    if (!results_.defined()) return constant(dtype_, 0);
    Index channel = {output / channels_.back()};
    for (size_t d = 0; d < runs_.size(); ++d) channel.push_back(clamp_index(phase[d] - runs_[d].first, runs_[d].count));
    const Expr c = flatten_index(joined(channel, {output % channels_.back()}), channels_);
    return results_.padded(joined({sample, c}, position), constant(dtype_, 0));
  }

 private:
  std::vector<Run> runs_;
  DType dtype_;
  Shape channels_;
  Tensor results_;
};

}  // namespace

Tensor conv_transpose_by_phases(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window,
                                int64_t groups, const Shape& shape) {
  for (int d = 0; d < window.rank(); ++d) {
    if (!(window.size[d] % window.strides[d]).as_int() || (window.dilations[d] > 1 && window.strides[d] > 1)) return {};
  }
  const Tensor image = widened(x);
  const auto interleaved = [&](const Index& i) {
    Index phase, position;
    for (int d = 0; d < window.rank(); ++d) {
      phase.push_back((i[2 + d] + window.before(d)) % window.strides[d]);
      position.push_back((i[2 + d] + window.before(d)) / window.strides[d]);
    }
    // Where the stride does not divide the window, the first phases have one tap more than the others.
    const std::function<Expr(const std::vector<Run>&)> within = [&](const std::vector<Run>& runs) {
      const size_t d = runs.size();
      if (d == phase.size()) return Phases(image, weight, window, groups, runs)(i[0], i[1], phase, position);
      const int64_t stride = window.strides[d], longer = (window.size[d] % stride)->integer;
      const Expr taps = window.size[d] / stride, rest = within(joined(runs, {{longer, stride - longer, taps}}));
      return longer == 0 ? rest : select(phase[d] < longer, within(joined(runs, {{0, longer, taps + 1}})), rest);
    };
    const Expr value = within({});
    return cast(x.dtype(), bias.defined() ? value + cast(value.dtype(), bias(i[1])) : value);
  };
  return compute(shape, interleaved, "interleave");
}

}  // namespace tenfold::ops
