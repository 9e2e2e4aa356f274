// A small graph with every kind of node, attribute and statement, and inputs for it.
#pragma once

#include <cmath>

#include "graph/formula.h"
#include "graph/interpret.h"
#include "graph/operator.h"
#include "graph/reads.h"
#include "helpers/arrays.h"

namespace tenfold {

/// The first `count[]` elements of `x`, scaled. Their number is known only at run time.
inline Tensor scaled_prefix(const Tensor& x, const Tensor& count, double scale) {
  static const OperatorRef op = define_operator(
      {"scaled_prefix", {{.expand = [](const Tensors& in, const Attributes& attributes, const Target*) -> Tensors {
         const Expr length = attributes.get<Expr>("length");
         require(length <= in[0].dim(0), "cannot take {} of {}", {length, in[0].dim(0)});
         const auto formula = [&](const Index& i) { return in[0](i) * attributes.get<double>("scale"); };
         return {depending_on(compute({length}, formula), in[1])};
       }}}});
  const auto [length, measured] = measure(count, "length");
  return call(op, {x, measured, Tensor()},
              {{"scale", scale},
               {"length", length},
               {"flag", true},
               {"number", INT64_MIN},
               {"text", std::string("a \"b\"\n")},
               {"type", DType::Int8},
               {"ints", Ints{1, -2}},
               {"reals", Numbers{0.1, -INFINITY}},
               {"sizes", Exprs{x.dim(0) + 1, 3}}})[0];
}

/// A primitive whose shape is measured within the expansion of a library node.
inline Graph measuring_inside() {
  const auto expand = [](const Tensors& in, const Attributes&, const Target*) {
    return Tensors{scaled_prefix(in[0], in[1], 2)};
  };
  const Tensor prefix = call(define_operator({"doubled_prefix", {{.expand = expand}}}),
                             {tensor_of(DType::Float32, {3}, {1, 2, 3}), tensor_of(DType::Int64, {}, {2})})[0];
  return {{}, {compute(prefix.shape(), [&](const Index& i) { return -prefix(i); })}};
}

/// The running sums of the positive elements, doubled.
inline Tensor running_sums(const Tensor& x) {
  const ArrayRef out = make_array("sums", x.dtype(), x.shape()), total = make_array("total", x.dtype(), {});
  const Expr i = axis(x.dim(0), "i"), value = variable(x.dtype(), "value"), zero = constant(x.dtype(), 0);
  const Block step = {
      statement(Prefetch{x.array(), {i + 8}}),
      statement(Let{value, x(i) * 2}),
      statement(Assert{!is_nan(value), "element {} is not a number", {i}}),
      statement(If{value > 0,
                   {statement(Store{total, {}, load(total, {}) + value}), statement(Store{out, {i}, load(total, {})})},
                   {statement(Store{out, {i}, zero})}}),
  };
  return extern_node({{out},
                      {statement(Allocate{total, Memory::Registers}), statement(Store{total, {}, zero}),
                       statement(For{i, x.dim(0), LoopKind::Serial, step})}})[0];
}

/// The greatest element and its first position.
inline Tensors greatest(const Tensor& x) {
  const auto combine = [](const Exprs& a, const Exprs& b) {
    const Expr first = (a[0] > b[0]) | (eq(a[0], b[0]) & (a[1] < b[1]));
    return Exprs{select(first, a[0], b[0]), select(first, a[1], b[1])};
  };
  const Expr k = reduce_axis(x.dim(0));
  const Reducer best = reducer(combine, {lowest(x.dtype()), highest(DType::Int64)});
  return compute_tuple({}, [&](const Index&) { return reduce(best, {x(k), k}, {k}); }, "greatest");
}

inline Graph every_kind() {
  const TrustedScope as_written;
  const Expr n = dim("n"), rows = dim("rows");
  const Tensor x = placeholder({n}, DType::Float32, "x"), starts = placeholder({rows}, DType::Int64, "starts");
  const Tensor count = placeholder({}, DType::Int64, "count", tensor_of(DType::Int64, {}, {2}));
  const SourceScope source("model.py:12");

  const Tensor bins = tensor_of(DType::Float32, {3}, {0.5f, -0.0f, 1e-40f});
  const auto update = [&](const Index& u) {
    const Expr start = starts(u);
    return Update{{clamp_index(checked(start >= 0, start, "start {} is negative", {start}), 3)}, x(u)};
  };
  const Tensor scattered = scatter(bins, {rows}, update, std::plus<Expr>());
  const Tensor ragged = compute(
      {rows - 1},
      [&](const Index& i) {
        const Expr k = reduce_axis(starts(i[0] + 1) - starts(i)), value = x(starts(i) + k);
        return sum(value, {k}).where(value > -5).init(scattered(0));
      },
      "segments");
  const Tensor prefix = scaled_prefix(x, count, 0.1);
  const Tensor negated = compute(prefix.shape(), [&](const Index& i) { return -prefix(i); });
  const Tensors best = greatest(x);
  return {{x, starts, count},
          {scattered, ragged, negated, running_sums(x), best[0], best[1]},
          {"scattered", "ragged", "prefix", "sums", "max", "argmax"},
          {{rows <= n, "{} starts are too many for {} elements", {rows, n}}}};
}

inline Feed every_kind_feed() {
  return {{"x", array_of(DType::Float32, {5}, {10, -20, 30, 30, -1})},
          {"starts", array_of(DType::Int64, {4}, {0, 3, 3, 5})}};
}

}  // namespace tenfold
