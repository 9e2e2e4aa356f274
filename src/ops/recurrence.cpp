#include "ops/recurrence.h"

#include "graph/control.h"
#include "graph/formula.h"
#include "ops/checks.h"
#include "ops/data_indices.h"
#include "ops/elementwise.h"
#include "ops/pointwise.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

Expr wide(const Expr& value) { return cast(working_type(value.dtype()), value); }

}  // namespace

Recurrence::Recurrence(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias, const Tensor& lengths,
                       bool reverse, int gates, int64_t block)
    : x_(x), w_(w), r_(r), bias_(bias), lengths_(lengths), reverse_(reverse), gates_(gates) {
  require_type({x, w, r, bias}, floats);
  require_rank(x, 3, "the input");
  require_rank(r, 2, "the recurrent weights");
  hidden_ = r.dim(1);
  require_shape(r, {gates * hidden_, hidden_}, "the recurrent weights");
  require_shape(w, {gates * hidden_, x.dim(2)}, "the weights");
  if (bias.defined()) require_shape(bias, {2 * gates * hidden_}, "the bias");
  if (lengths.defined()) require_shape(lengths, {x.dim(1)}, "the sequence lengths");
  block_ = std::clamp<int64_t>(hidden_->high, 1, block);
  blocks_ = ceil_div(hidden_, block_);
}

/// The last block is filled up with zeros.
Expr Recurrence::of_unit(const Expr& block, const Expr& lane, const std::function<Expr(const Expr&)>& element) const {
  const Expr unit = block * block_ + lane, value = wide(element(unit));
  return select(unit < hidden_, value, constant(value.dtype(), 0));
}

/// `row` gets the row of the weights for a column of a block, whose gates start at `first`.
Expr Recurrence::of_column(const Expr& block, const Expr& column, int first,
                           const std::function<Expr(const Expr&)>& row) const {
  return of_unit(block, column % block_,
                 [&](const Expr& unit) { return row((first + column / block_) * hidden_ + unit); });
}

/// [blocks, count * block], from the biases of the weights or else of the recurrent weights. Undefined without a bias.
Tensor Recurrence::biases(bool recurrent, int first, int count) const {
  if (!bias_.defined()) return {};
  const auto element = [&](const Index& i) {
    return of_column(i[0], i[1], first,
                     [&](const Expr& row) { return bias_(recurrent ? gates_ * hidden_ + row : row); });
  };
  return compute({blocks_, count * block_}, element, "bias");
}

/// The products of all steps' inputs: [blocks, time, batch, gates * block]. With the blocks outermost, a thread later
/// reads what it has written itself, and in order.
Tensor Recurrence::projected() const {
  const Expr width = gates_ * block_, k = reduce_axis(w_.dim(1));
  const auto weight = [&](const Index& i) {
    return of_column(i[0], i[2], 0, [&](const Expr& row) { return w_(row, i[1]); });
  };
  const Tensor x = widened(x_), weights = compute({blocks_, w_.dim(1), width}, weight, "weights");
  const Tensor bias = biases(false, 0, gates_);
  const auto element = [&](const Index& i) {
    const Reduction products = sum(x(i[1], i[2], k) * weights(i[0], k, i[3]), {k});
    return bias.defined() ? products.init(bias(i[0], i[3])) : products;
  };
  return compute({blocks_, x.dim(0), x.dim(1), width}, element, "projection");
}

Recurrence::Product Recurrence::product(int first, int count) const {
  const Expr width = count * block_;
  const auto weight = [&](const Index& i) {
    return of_unit(i[1], i[2], [&](const Expr& from) {
      return of_column(i[0], i[3], first, [&](const Expr& row) { return r_(row, from); });
    });
  };
  const Tensor weights = compute({blocks_, blocks_, block_, width}, weight, "weights");
  const Tensor bias = biases(true, first, count);

  return [=, this](const Tensor& state, const Tensor& start) {
    const Exprs k = axes_over({blocks_, block_}, "k");
    const auto element = [&](const Index& i) {
      const Reduction products = sum(state(k[0], i[1], k[1]) * weights(i[0], k[0], k[1], i[2]), k);
      if (!start.defined()) return bias.defined() ? products.init(bias(i[0], i[2])) : products;
      return products.init(bias.defined() ? start(i) + bias(i[0], i[2]) : start(i));
    };
    return gates(compute({blocks_, x_.dim(1), width}, element, "gates"), count);
  };
}

Tensors Recurrence::gates(const Tensor& all, int count) const {
  return mapped(axis_range(0, count), [&](int64_t gate) {
    return compute(step_shape(), [&](const Index& i) { return all(i[0], i[1], gate * block_ + i[2]); });
  });
}

Tensors Recurrence::per_unit(const Tensor& values, int count, std::string_view what) const {
  require_type({x_, values}, floats);
  require_shape(values, {count * hidden_}, what);
  return mapped(axis_range(0, count), [&](int64_t part) {
    const auto element = [&](const Index& i) { return of_column(i[0], i[2], static_cast<int>(part), values); };
    return compute({blocks_, 1, block_}, element);
  });
}

/// [batch, hidden]
Tensor Recurrence::as_units(const Tensor& state) const {
  return compute({x_.dim(1), hidden_},
                 [&](const Index& i) { return cast(x_.dtype(), state(i[1] / block_, i[0], i[1] % block_)); });
}

Tensors Recurrence::run(const Tensors& initial, const Cell& cell) const {
  const Expr& steps = x_.dim(0);
  Expr zero = constant(working_type(x_.dtype()), 0);
  const auto as_step = [&](const auto& element) { return compute(step_shape(), element); };
  const Tensors first = mapped(initial, [&](const Tensor& state) {
    if (!state.defined()) return as_step([&](const Index&) { return zero; });
    require_type({x_, state}, floats);
    require_shape(state, {x_.dim(1), hidden_}, "an initial state");
    return as_step(
        [&](const Index& i) { return of_unit(i[0], i[2], [&](const Expr& unit) { return state(i[1], unit); }); });
  });
  std::optional<DataIndices> length;
  if (lengths_.defined()) length.emplace(lengths_, steps + 1, Negative::IsAnError, "sequence length");
  const auto lasts_beyond = [&](const Expr& time, const Expr& row) {
    return length ? time < (*length)({row}) : boolean(true);
  };
  const auto time_of = [&](const Expr& iteration) { return reverse_ ? steps - 1 - iteration : iteration; };

  const Tensor inputs = projected();
  const Tensors results = loop(steps, first, [&](const Expr& iteration, const Tensors& states) {
    const Expr time = time_of(iteration);
    const auto input = [&](const Index& i) { return inputs(i[0], time, i[1], i[2]); };
    const Tensors updated = cell(compute({blocks_, x_.dim(1), gates_ * block_}, input), states);
    const auto or_else = [&](const Tensor& value, const Tensor& other) {
      return as_step([&](const Index& i) {
        const Expr counts = lasts_beyond(time, i[1]) & (i[0] * block_ + i[2] < hidden_);
        return select(counts, value(i), other.defined() ? other(i) : zero);
      });
    };
    Tensors outputs;
    for (const Tensor& state : states) outputs.push_back(or_else(updated[outputs.size()], state));
    outputs.push_back(as_units(length ? or_else(outputs[0], {}) : outputs[0]));
    return outputs;
  });

  const Tensor& stacked = results.back();
  Tensors all = {reverse_ ? compute(stacked.shape(), [&](const Index& i) { return stacked(time_of(i[0]), i[1], i[2]); })
                          : stacked};
  for (const Tensor& state : std::span(results).first(first.size())) {
    // ONNX doesn't say what an empty sequence ends with, so this follows ONNX Runtime.
    all.push_back(as_units(as_step([&](const Index& i) { return select(lasts_beyond(0, i[1]), state(i), zero); })));
  }
  return all;
}

}  // namespace tenfold::ops
