#include "ops/fourier.h"

#include <numbers>

#include "ops/elementwise.h"
#include "ops/pointwise.h"
#include "ops/positions.h"
#include "ops/shape.h"

namespace tenfold::ops {
namespace {

/// Up to this length, one matrix product is as quick as several smaller ones.
constexpr int64_t direct_length = 32;
/// Up to this length, the matrix of a transform is worth its memory.
constexpr int64_t tabulated_length = 512;

Expr angle(const Expr& steps, const Expr& period) {
  return cast(DType::Float64, steps) * (2 * std::numbers::pi) / cast(DType::Float64, period);
}

/// [n, from, to]: how much of each part of a complex number goes to each, when it is turned by each n-th of a circle.
Tensor rotations(const Expr& n, bool inverse, DType dtype) {
  const auto entry = [&](const Index& i) {
    const Expr turn = inverse ? angle(i[0], n) : -angle(i[0], n);
    return cast(dtype, select(eq(i[1], i[2]), cos(turn), select(eq(i[1], 0), sin(turn), -sin(turn))));
  };
  return compute({n, 2, 2}, entry, "rotations");
}

/// The greatest factor of `length` that is at most its root, or 1 if it is better left whole.
int64_t factor_of(const Expr& length) {
  const int64_t n = length.as_int().value_or(0);
  int64_t best = 1;
  for (int64_t f = 2; n > direct_length && f * f <= n; ++f) best = n % f == 0 ? f : best;
  return best;
}

/// Along the second axis of `x`, [outer, n, inner, parts].
Tensor transform(const Tensor& x, bool inverse) {
  const Expr &outer = x.dim(0), &n = x.dim(1), &inner = x.dim(2);
  const Tensor turn = rotations(n, inverse, x.dtype());
  const int64_t f = factor_of(n);
  if (f == 1) {
    std::function<Expr(const Index&)> weight = [&](const Index& i) { return turn(i[0] * i[2] % n, i[1], i[3]); };
    if (proven(n <= tabulated_length)) weight = compute({n, x.dim(3), n, 2}, weight, "dft_matrix");
    const Expr j = reduce_axis(n, "j"), p = reduce_axis(x.dim(3), "p");
    const auto element = [&](const Index& i) { return sum(x(i[0], j, i[2], p) * weight({j, p, i[1], i[3]}), {j, p}); };
    return compute({outer, n, inner, 2}, element, "dft");
  }
  // A step of Cooley and Tukey's method: transforms of length f, a turn, and transforms of length n / f.
  const Tensor first = transform(reshape(x, {outer, f, n / f * inner, x.dim(3)}), inverse);
  const auto turned = [&](const Index& i) {
    const auto term = [&](int p) { return first(i[0], i[2], i[1] * inner + i[3], p) * turn(i[1] * i[2], p, i[4]); };
    return term(0) + term(1);
  };
  const Tensor second = reshape(compute({outer, n / f, f, inner, 2}, turned, "twiddle"), {outer, n / f, f * inner, 2});
  return reshape(transform(second, inverse), {outer, n, inner, 2});
}

}  // namespace

const auto dft_op = define("dft", {"axis", "inverse"}, [](const Tensor& x, int64_t axis, bool inverse) {
  require_type({x}, floats);
  const int along = normalize_axis(axis, x.rank()), last = x.rank() - 1;
  if (along == last) fail("cannot transform along the last axis, which has the real and imaginary parts");
  require(eq(x.dim(last), 1) | eq(x.dim(last), 2), "the last axis must have size 1 or 2, not {}", {x.dim(last)});
  const Shape shape = {product(part(x.shape(), 0, along)), x.dim(along), product(part(x.shape(), along + 1, last)),
                       x.dim(last)};
  // Summed directly, terms that cancel would leave more rounding in float32 than a fast transform does.
  const Tensor signal = factor_of(x.dim(along)) == 1 ? astype(x, DType::Float64) : widened(x);
  const Tensor total = transform(reshape(signal, shape), inverse);
  return astype(reshape(inverse ? total / x.dim(along) : total, replaced(x.shape(), last, 2)), x.dtype());
});
Tensor dft(const Tensor& x, int64_t axis, bool inverse) { return dft_op(x, axis, inverse); }

const auto frames_op = define(
    "frames", {"length", "step", "axis"}, [](const Tensor& x, const Expr& length, const Expr& step, int64_t axis) {
      const int along = normalize_axis(axis, x.rank());
      require((length > 0) & (step > 0), "a frame's length and step must be positive, not {} and {}", {length, step});
      require(length <= x.dim(along), "a frame of {} doesn't fit in a signal of {}", {length, x.dim(along)});
      return compute(spliced(x.shape(), along, 1, {(x.dim(along) - length) / step + 1, length}),
                     [&](const Index& i) { return x(spliced(i, along, 2, {i[along] * step + i[along + 1]})); });
    });
Tensor frames(const Tensor& x, const Expr& length, const Expr& step, int64_t axis) {
  return frames_op(x, length, step, axis);
}

const auto cosine_window_op =
    define("cosine_window", {"size", "period", "coefficients", "dtype"},
           [](const Expr& size, const Expr& period, const std::vector<double>& coefficients, DType dtype) {
             require_sizes({size});
             return compute({size}, [&](const Index& i) {
               Expr total = 0.0;
               for (int k = 0; const double c : coefficients) total = total + c * cos(angle(i[0] * k++, period));
               return cast(dtype, total);
             });
           });
Tensor cosine_window(const Expr& size, const Expr& period, const std::vector<double>& coefficients, DType dtype) {
  return cosine_window_op(size, period, coefficients, dtype);
}

}  // namespace tenfold::ops
