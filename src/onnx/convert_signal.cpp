// Fourier transforms, their windows and filter banks, and random numbers.
#include <bit>

#include "graph/formula.h"
#include "onnx/converters.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"

namespace tenfold::onnx {
namespace {

/// `x` cut, or padded with zeros, to `length` along `axis`.
Tensor fitted(const Tensor& x, int axis, const Expr& length) {
  const Exprs none(x.rank(), 0);
  return length == x.dim(axis) ? x : ops::pad(x, none, ops::replaced(none, axis, length - x.dim(axis)));
}

/// The real signal of `length` whose transform begins with `half`. Each term but the first and the middle one also
/// stands for its conjugate, which adds as much to the real part.
Tensor real_inverse(const Tensor& half, int axis, const Expr& length) {
  const auto weight = [&](const Index& i) {
    const Expr twice = 2 * i[axis];
    return cast(half.dtype(), select(eq(twice, 0) | eq(twice, length), 1, select(twice < length, 2, 0)));
  };
  const Tensor weights = compute(ops::replaced(Shape(half.rank(), 1), axis, length), weight, "multiplicity");
  return fitted(ops::dft(fitted(half, axis, length) * weights, axis, true), half.rank() - 1, 1);
}

Tensor dft(Use& n) {
  const Ints axes = n.opset() < 20 ? Ints{n.integer("axis", 1)} : n.has_input(2) ? n.integers(2) : Ints{-2};
  ops::require_length(axes.size(), 1, "axis");
  const int axis = normalize_axis(axes[0], n[0].rank());
  const bool inverse = n.flag("inverse"), onesided = n.flag("onesided");
  const Expr length = n.has_input(1) ? n.size(1) : inverse && onesided ? 2 * (n[0].dim(axis) - 1) : n[0].dim(axis);
  if (inverse && onesided) return real_inverse(n[0], axis, length);
  const Tensor whole = ops::dft(fitted(n[0], axis, length), axis, inverse);
  return onesided ? fitted(whole, axis, length / 2 + 1) : whole;
}

Tensor stft(Use& n) {
  // PyTorch has written a real signal without its last axis.
  const Tensor signal = n[0].rank() == 2 ? ops::expand_dims(n[0], {2}) : n[0];
  ops::require_rank(signal, 3, "the signal");
  const Expr length = n.has_input(3) ? n.size(3) : n.has_input(2) ? n[2].dim(0) : signal.dim(1);
  Tensor frames = ops::frames(signal, length, n.size(1), 1);
  if (n.has_input(2)) {
    ops::require_shape(n[2], {length}, "the window");
    frames = frames * ops::expand_dims(n[2], {1});
  }
  return fitted(ops::dft(frames, 2), 2, n.flag("onesided", true) ? length / 2 + 1 : length);
}

Tensor window(Use& n, const std::vector<double>& coefficients) {
  const Expr size = n.size(0);
  return ops::cosine_window(size, n.flag("periodic", true) ? size : size - 1, coefficients,
                            n.type("output_datatype", DType::Float32));
}

/// A triangle for each band, whose corners are the bins of three neighbours among points evenly spaced in mel.
Tensor mel_weight_matrix(Use& n) {
  const Expr bands = n.size(0), length = n.size(1);
  const auto real = [&](size_t position) { return ops::astype(ops::reshape(n[position], {}), DType::Float64); };
  const Tensor low = ops::log1p(real(3) / 700), step = (ops::log1p(real(4) / 700) - low) / (bands + 2);
  const Tensor hertz = 700 * ops::expm1(ops::arange(0, bands + 2, 1, DType::Float64) * step + low);
  const Tensor corners = ops::floor(hertz * (length + 1) / real(2));
  const auto weight = [&](const Index& i) {
    const Expr bin = cast(DType::Float64, i[0]), peak = corners(i[1] + 1), foot = corners(i[1]),
               end = corners(i[1] + 2);
    return select(eq(bin, peak), 1,
                  maximum(select(bin < peak, (bin - foot) / (peak - foot), (end - bin) / (end - peak)), 0));
  };
  return ops::astype(compute({length / 2 + 1, bands}, weight, "mel"), n.type("output_datatype", DType::Float32));
}

int64_t seed(Use& n) { return std::bit_cast<int64_t>(n.real("seed", 0)); }

/// A seeded node draws the same numbers in each call, but others in each iteration of a loop.
Tensor key(Use& n) { return n.has("seed") ? ops::counter_key(n.iterations()) : ops::random_key(); }

Tensor uniform(Use& n, const Shape& shape, DType dtype) {
  const double low = n.real("low", 0), high = n.real("high", 1);
  return ops::random_uniform(shape, seed(n), n.type("dtype", dtype), key(n)) * (high - low) + low;
}

Tensor normal(Use& n, const Shape& shape, DType dtype) {
  return ops::random_normal(shape, seed(n), n.type("dtype", dtype), key(n)) * n.real("scale", 1) + n.real("mean", 0);
}

Tensor bernoulli(Use& n) {
  const Tensor chance = ops::widened(n[0]);
  const Tensor draw = ops::random_uniform(chance.shape(), seed(n), chance.dtype(), key(n));
  return ops::astype(ops::less(draw, chance), n.type("dtype", n[0].dtype()));
}

Tensor multinomial(Use& n) {
  return ops::astype(ops::random_categorical(n[0], n.integer("sample_size", 1), seed(n), key(n)),
                     n.type("dtype", DType::Int32));
}

}  // namespace

Conversions signal_conversions() {
  return {
      {"Bernoulli", 15, bernoulli},
      {"BlackmanWindow", 17, [](Use& n) { return window(n, {0.42, -0.5, 0.08}); }},
      {"DFT", 17, dft},
      {"HammingWindow", 17, [](Use& n) { return window(n, {25.0 / 46, -21.0 / 46}); }},
      {"HammingWindow", 29, [](Use& n) { return window(n, {n.real("alpha", 0.54F), -n.real("beta", 0.46F)}); }},
      {"HannWindow", 17, [](Use& n) { return window(n, {0.5, -0.5}); }},
      {"MelWeightMatrix", 17, mel_weight_matrix},
      {"Multinomial", 7, multinomial},
      {"RandomNormal", 7, [](Use& n) { return normal(n, as_exprs(n.get<Ints>("shape")), DType::Float32); }},
      {"RandomNormalLike", 7, [](Use& n) { return normal(n, n[0].shape(), n[0].dtype()); }},
      {"RandomUniform", 7, [](Use& n) { return uniform(n, as_exprs(n.get<Ints>("shape")), DType::Float32); }},
      {"RandomUniformLike", 7, [](Use& n) { return uniform(n, n[0].shape(), n[0].dtype()); }},
      {"STFT", 17, stft},
  };
}

}  // namespace tenfold::onnx
