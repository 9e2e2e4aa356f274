#include "ops/attention.h"

#include "graph/loop_builder.h"
#include "ops/data_indices.h"
#include "ops/elementwise.h"
#include "ops/linear_algebra.h"
#include "ops/pointwise.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "ops/slicing.h"

namespace tenfold::ops {
namespace {

Tensor rotate_pairs(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  require_type({x, cosines, sines}, floats);
  require_rank(x, 4, "the input");
  const Expr &pairs = cosines.dim(-1), rest = x.dim(3) - 2 * pairs;
  for (const Tensor& t : {cosines, sines}) require_shape(t, {x.dim(0), x.dim(2), pairs}, "each of cosines and sines");
  require(rest >= 0, "cannot turn {} pairs of {} elements", {pairs, x.dim(3)});

  const auto element = [&](const Index& i) {
    const Expr &pair = i[interleaved ? 3 : 4], &member = i[interleaved ? 4 : 3];
    const auto read = [&](const Tensor& t, const Index& at) { return cast(working_type(x.dtype()), t(at)); };
    const auto of = [&](const Expr& m) {
      return read(x, {i[0], i[1], i[2], interleaved ? 2 * pair + m : m * pairs + pair});
    };
    const Expr across = of(1 - member) * read(sines, {i[0], i[2], pair});
    return cast(x.dtype(), of(member) * read(cosines, {i[0], i[2], pair}) + select(eq(member, 0), -across, across));
  };
  const Shape halves = spliced(x.shape(), 3, 1, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Tensor turned = reshape(compute(halves, element), replaced(x.shape(), 3, 2 * pairs));
  return rest.is(0) ? turned : concatenate({turned, split(x, {2 * pairs, rest}, 3)[1]}, 3);
}

Tensor overwrite(const Tensor& cache, const Tensor& update, const Tensor& starts, int64_t axis, bool circular) {
  require_type({cache, update}, anything);
  require_type({starts}, integers);
  const int along = normalize_axis(axis, cache.rank());
  if (along == 0) fail("cannot update a cache along axis 0, which is the batch");
  const Expr &capacity = cache.dim(along), &length = update.dim(along);
  require_shape(update, replaced(cache.shape(), along, length), "the update");
  require_shape(starts, {cache.dim(0)}, "the starts");
  require(length <= capacity, "an update of {} doesn't fit in a cache of {}", {length, capacity});

  const auto wanted = [&](const Index& i) {
    const Expr place = cast(DType::Int64, starts(i[0])) + i[1];
    return circular ? place % capacity : place;
  };
  const DataIndices place(compute({cache.dim(0), length}, wanted, "places"), capacity, Negative::IsAnError);
  const auto written = [&](const Index& i) { return Update{replaced(i, along, place({i[0], i[along]})), update(i)}; };
  return scatter(cache, update.shape(), written, [](const Expr&, const Expr& value) { return value; });
}

Tensor with_zero_rows(const Tensor& weights, const Tensor& rows, const Tensor& lengths) {
  require_type({lengths}, integers);
  require_rank(weights, 4, "the weights");
  require_shape(rows, {weights.dim(0), weights.dim(1), weights.dim(3), rows.dim(-1)}, "the rows");
  require_shape(lengths, {rows.dim(0)}, "the lengths");
  const auto element = [&](const Index& i) { return select(i[2] < cast(DType::Int64, lengths(i[0])), rows(i), 0); };
  return matmul(weights, compute(rows.shape(), element, "first_rows"));
}

/// It makes no copy of the rows, which may be a long cache.
Tensor skipping_rows(const Target&, const Tensor& weights, const Tensor& rows, const Tensor& lengths) {
  if (is_half(rows.dtype())) return {};
  const Expr k = reduce_axis(rows.dim(2));
  const auto element = [&](const Index& i) {
    return tenfold::sum(weights(i[0], i[1], i[2], k) * rows(i[0], i[1], k, i[3]), {k})
        .where(k < cast(DType::Int64, lengths(i[0])));
  };
  return compute(replaced(weights.shape(), 3, rows.dim(3)), element, "weighted_rows");
}

Tensors recur(const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& initial,
              const OptionalTensor& decay, const OptionalTensor& rate, bool keep_states) {
  require_type({queries, keys, values, initial, decay, rate}, floats);
  require_rank(queries, 5, "the queries");
  const Shape steps = part(queries.shape(), 0, 3);
  const Expr &readers = queries.dim(3), &rows = queries.dim(4), &columns = values.dim(-1);
  const auto per_step = [&](const Shape& more) { return spliced(steps, 3, 0, more); };
  require_shape(keys, per_step({rows}), "the keys");
  require_shape(values, per_step({columns}), "the values");
  require_shape(initial, {steps[0], steps[2], rows, columns}, "the state");
  if (decay.defined()) require_shape(decay, keys.shape(), "the decay");
  if (rate.defined()) require_shape(rate, steps, "the rate");

  LoopBuilder b("linear_attention");
  const DType dtype = queries.dtype();
  const ArrayRef read_out = b.output(per_step({readers, columns}), dtype), state = b.output(initial.shape(), dtype);
  const ArrayRef history = keep_states ? b.output(per_step({rows, columns}), dtype) : nullptr;
  const Expr n = b.begin_range(steps[0], true), h = b.begin_range(steps[2], true);
  const auto for_each_entry = [&](const std::function<void(const Expr&, const Expr&)>& body) {
    b.range(rows, [&](const Expr& r) { b.range(columns, [&](const Expr& c) { body(r, c); }); });
  };
  const auto add_to = [&](const ArrayRef& array, const Index& i, const Expr& x, const Expr& y) {
    b.write(array, i, fma(x, y, b.read(array, i)));
  };

  for_each_entry([&](const Expr& r, const Expr& c) { b.write(state, {n, h, r, c}, initial(n, h, r, c)); });
  b.range(steps[1], [&](const Expr& t) {
    const ArrayRef recalled = b.buffer({columns}, dtype, "recalled");
    for_each_entry([&](const Expr& r, const Expr& c) {
      if (decay.defined()) b.write(state, {n, h, r, c}, b.read(state, {n, h, r, c}) * decay(n, t, h, r));
      if (rate.defined()) add_to(recalled, {c}, b.read(state, {n, h, r, c}), keys(n, t, h, r));
    });
    for_each_entry([&](const Expr& r, const Expr& c) {
      const Expr value = values(n, t, h, c);
      add_to(state, {n, h, r, c}, keys(n, t, h, r),
             rate.defined() ? rate(n, t, h) * (value - b.read(recalled, {c})) : value);
      const Expr entry = b.read(state, {n, h, r, c});
      if (keep_states) b.write(history, {n, t, h, r, c}, entry);
      b.range(readers, [&](const Expr& q) { add_to(read_out, {n, t, h, q, c}, queries(n, t, h, q, r), entry); });
    });
  });
  b.end();
  b.end();
  return b.finish();
}

}  // namespace

const Builtin rotary_embedding_op("rotary_embedding", {"interleaved"}, rotate_pairs);
Tensor rotary_embedding(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  return rotary_embedding_op(x, cosines, sines, interleaved);
}

const Builtin update_cache_op("update_cache", {"axis", "circular"}, overwrite);
Tensor update_cache(const Tensor& cache, const Tensor& update, const Tensor& starts, int64_t axis, bool circular) {
  return update_cache_op(cache, update, starts, axis, circular);
}

const Builtin weighted_rows_op("weighted_rows", {}, with_zero_rows, "default", {{"skipping", "cpu", 1, skipping_rows}});
Tensor weighted_rows(const Tensor& weights, const Tensor& rows, const Tensor& lengths) {
  return weighted_rows_op(weights, rows, lengths);
}

const Builtin linear_attention_op("linear_attention", {"keep_states"}, recur);
Tensors linear_attention(const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& state,
                         const Tensor& decay, const Tensor& rate, bool keep_states) {
  return linear_attention_op(queries, keys, values, state, decay, rate, keep_states);
}

}  // namespace tenfold::ops
