// The kernel language from C++: reductions, a hand schedule, library operators, a loop program and a custom operator.
#include <tenfold/tenfold.h>

#include <iostream>

using namespace tenfold;

namespace {

/// The least and the greatest element of each row, by one reducer on pairs.
Tensors row_spans(const Tensor& x) {
  const auto widen = [](const Exprs& a, const Exprs& b) { return Exprs{minimum(a[0], b[0]), maximum(a[1], b[1])}; };
  const Reducer span = reducer(widen, {highest(x.dtype()), lowest(x.dtype())});
  const Expr k = reduce_axis(x.dim(1));
  return compute_tuple({x.dim(0)}, [&](const Index& i) { return reduce(span, {x(i[0], k), x(i[0], k)}, {k}); });
}

/// Moves the positive elements of each row to its front.
Tensor keep_positive(const Tensor& x) {
  LoopBuilder b("keep_positive");
  const ArrayRef kept = b.output(x.shape(), x.dtype());
  const auto row = [&](const Expr& i) {
    const ArrayRef count = b.buffer({}, DType::Int64, "count");
    b.range(x.dim(1), [&](const Expr& j) {
      b.check(!is_nan(x(i, j)), "row {} has a NaN", {i});
      b.if_(x(i, j) > 0, [&] {
        const Expr place = b.read(count, {});
        b.write(kept, {i, place}, x(i, j));
        b.write(count, {}, place + 1);
      });
    });
  };
  b.range(x.dim(0), row, /*parallel=*/true);
  return b.finish()[0];
}

/// An operator with a second expansion for CPUs, which declines all exponents but 3, and a schedule of its own.
OperatorRef define_power() {
  const auto by_pow = [](const Tensors& in, const Attributes& attributes, const Target*) {
    return Tensors{ops::power(in[0], ops::asarray(attributes.get<int64_t>("exponent"), in[0].dtype()))};
  };
  const auto by_products = [](const Tensors& in, const Attributes& attributes, const Target*) {
    return attributes.get<int64_t>("exponent") == 3 ? Tensors{in[0] * in[0] * in[0]} : Tensors{};
  };
  const auto in_vectors = [](const Tensors& inputs, const Tensors& results) {
    return with_schedule(inputs, results, [&](Schedule& s) {
      Stage& stage = s[results[0]];
      stage.vectorize(stage.split(stage.axes().back(), 8).inner);
    });
  };
  return define_operator(
      {"acme::Power", {{"default", by_pow}, {"products", by_products, "cpu", 1}}, {{in_vectors, "cpu"}}});
}

}  // namespace

int main() {
  const Expr n = dim("n"), m = dim("m"), k = reduce_axis(m);
  const Tensor x = placeholder({n, m}, DType::Float32, "x");
  const auto positive = [&](const Index& i) {
    return sum(x(i[0], k), {k}).where(x(i[0], k) > 0).init(cast(DType::Float32, 100 * (i[0] + 1)));
  };
  const Tensor sums = compute({n}, positive, "sums");
  const Tensors spans = row_spans(x);
  const auto integers = [](const Ints& shape, const Exprs& values) { return tensor_of(DType::Int64, shape, values); };

  const Graph graph({x},
                    {sums, spans[0], spans[1], ops::astype(ops::argmax(x, 1), DType::Float32),
                     ops::scatter_nd(x, integers({2, 1}, {1, -1}), ops::slice(x, {0}, {2}), "add"),
                     ops::sparse_segment_sum(x, integers({3}, {0, 1, 1}), integers({3}, {2, 0, 2})), keep_positive(x),
                     call(define_power(), {x}, {{"exponent", int64_t{3}}})[0]},
                    {"sums", "least", "greatest", "argmax", "scattered", "segments", "kept", "cubes"});

  // The sums keep 16 partial results in a vector. The other stages are scheduled automatically.
  Schedule s(graph);
  Stage& partial = s.rfactor(s[sums], s[sums].split(k, 16).inner);
  const Expr lane = partial.axes()[0], row = partial.axes()[1];
  partial.reorder({row, partial.reduce_axes()[0], lane}).parallel(row).vectorize(lane);
  const Model model = compile(graph, {.schedule = &s});

  const std::vector<float> data = {1, -2, 3, -4, 5, 6};
  const std::vector<Model::Output> outputs = model.run({{"x", data.data(), TENFOLD_FLOAT32, {2, 3}}});
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::cout << graph.output_names[i] << ':';
    for (const float value : outputs[i].as<float>()) std::cout << ' ' << value;
    std::cout << '\n';
  }

  try {
    compute({n}, [&](const Index& i) { return x(i[0] + 1, 0); }, "next");
  } catch (const InvalidModel& error) {
    std::cout << error.what() << '\n';
  }
}
