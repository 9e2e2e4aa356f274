#include "ops/random.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/draw.h"
#include "ops/elementwise.h"
#include "ops/normalization.h"
#include "ops/pointwise.h"
#include "ops/running.h"

namespace tenfold::ops {
namespace {

Expr word(uint64_t bits) { return integer_constant(DType::UInt64, static_cast<int64_t>(bits)); }

/// The output function of SplitMix64.
Expr mixed(Expr z) {
  z = (z ^ z >> 30) * word(0xbf58476d1ce4e5b9);
  z = (z ^ z >> 27) * word(0x94d049bb133111eb);
  return z ^ z >> 31;
}

/// Number `position` of the SplitMix64 stream that starts at `state`.
Expr stream_at(const Expr& state, const Expr& position) {
  return mixed(state + (cast(DType::UInt64, position) + 1) * word(0x9e3779b97f4a7c15));
}

Expr state_of(int64_t seed, const Tensor& key) {
  if (!key.defined()) return mixed(word(seed));
  require_type({key}, integers);
  require_rank(key, 0, "the key");
  return stream_at(mixed(word(seed)), key());
}

/// A number in [0, 1). It has only the digits that `dtype` holds, so never rounds up.
Expr uniform(const Expr& state, const Expr& position, DType dtype) {
  const int digits = dtype == DType::Float64 ? 53 : dtype == DType::Float32 ? 24 : dtype == DType::Float16 ? 11 : 8;
  const Expr whole = cast(digits < 32 ? DType::Int32 : DType::Int64, stream_at(state, position) >> (64 - digits));
  return cast(working_type(dtype), whole) * std::ldexp(1.0, -digits);
}

Tensor drawn(const Shape& shape, DType dtype, const std::function<Expr(const Expr& position)>& value) {
  require_sizes(shape);
  if (!is_float(dtype)) fail("expected floats, not {}", dtype);
  return compute(shape, [&](const Index& i) { return cast(dtype, value(flatten_index(i, shape))); });
}

Tensor key_of(const Expr& bits) {
  return compute({}, [&](const Index&) { return cast(DType::Int64, bits); }, "key");
}

}  // namespace

const auto random_key_op = define("random_key", {}, [] {
  const MeasuredDim bits = draw("bits");
  return depending_on(key_of(bits.symbol), bits.measured);
});
Tensor random_key() { return random_key_op(); }

Tensor counter_key(const Exprs& counters) {
  return counters.empty() ? Tensor() : key_of(std::accumulate(counters.begin(), counters.end(), word(0), stream_at));
}

const auto random_uniform_op = define(
    "random_uniform", {"shape", "seed", "dtype"},
    [](const OptionalTensor& key, const Shape& shape, int64_t seed, DType dtype) {
      return drawn(shape, dtype, [&](const Expr& position) { return uniform(state_of(seed, key), position, dtype); });
    });
Tensor random_uniform(const Shape& shape, int64_t seed, DType dtype, const Tensor& key) {
  return random_uniform_op(key, shape, seed, dtype);
}

const auto random_normal_op =
    define("random_normal", {"shape", "seed", "dtype"},
           [](const OptionalTensor& key, const Shape& shape, int64_t seed, DType dtype) {
             return drawn(shape, dtype, [&](const Expr& position) {
               // The method of Box and Muller.
               const auto part = [&](int which) {
                 return uniform(state_of(seed, key), 2 * position + which, working_type(dtype));
               };
               return sqrt(-2 * log(1 - part(0))) * cos(2 * std::numbers::pi * part(1));
             });
           });
Tensor random_normal(const Shape& shape, int64_t seed, DType dtype, const Tensor& key) {
  return random_normal_op(key, shape, seed, dtype);
}

const auto random_categorical_op =
    define("random_categorical", {"count", "seed"},
           [](const Tensor& logits, const OptionalTensor& key, const Expr& count, int64_t seed) {
             require_rank(logits, 2, "the logits");
             const Expr last = logits.dim(1) - 1;
             require(last >= 0, "cannot draw from no classes");
             const Tensor below = cumsum(softmax(widened(logits)), 1);
             const Tensor share = random_uniform({logits.dim(0), count}, seed, below.dtype(), key);
             const Expr k = reduce_axis(last);
             return compute(share.shape(), [&](const Index& i) {
               return sum(cast(DType::Int64, below(i[0], k) <= share(i) * below(i[0], last)), {k});
             });
           });
Tensor random_categorical(const Tensor& logits, const Expr& count, int64_t seed, const Tensor& key) {
  return random_categorical_op(logits, key, count, seed);
}

}  // namespace tenfold::ops
