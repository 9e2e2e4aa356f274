// The quick form adds up each block with its codes as they are stored, and applies the zero point and the scale to the
// block's sum: sum(x (code - zero) scale) = (sum(x code) - zero sum(x)) scale.
// That difference would be NaN for an infinite x. So a block with an infinity is summed as a 1 in its place and zeros
// elsewhere, and the infinity becomes a factor of the whole block.
#include "ops/block_matmul.h"

#include <limits>

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "target/dot_product.h"

namespace tenfold::ops {
namespace {

constexpr DType real = DType::Float32;

struct Weights {
  Tensor codes, scales, zero_points;
  int64_t bits;

  const Expr& columns() const { return codes.dim(0); }
  const Expr& blocks() const { return codes.dim(1); }
  Expr block_size() const { return codes.dim(2) * (8 / bits); }
  /// Code number `place` of a byte.
  Expr code_in(const Expr& byte, const Expr& place) const {
    return bits == 8 ? byte : (byte >> cast(DType::UInt8, place * bits)) & ((1 << bits) - 1);
  }
  Expr code(const Expr& n, const Expr& block, const Expr& k) const {
    return code_in(codes(n, block, k / (8 / bits)), k % (8 / bits));
  }
  Expr scale(const Expr& n, const Expr& block) const { return cast(real, scales(n, block)); }
  Expr zero(const Expr& n, const Expr& block) const {
    return zero_points.defined() ? cast(real, zero_points(n, block)) : constant(real, 1 << (bits - 1));
  }
};

/// The rows of `x` as [rows, blocks, block size].
Tensor in_blocks(const Tensor& x, const Weights& w) {
  const Expr rows = product(part(x.shape(), 0, x.rank() - 1));
  const Tensor matrix = reshape(widened(x), {rows, x.dim(-1)});
  return reshape(pad(matrix, {0, 0}, {0, w.blocks() * w.block_size() - x.dim(-1)}), {rows, w.blocks(), w.block_size()});
}

/// The greatest magnitude in each block, [rows, blocks, 1]. NaN for several infinities, which no one factor stands for.
Tensor peaks(const Tensor& blocks) {
  const auto combine = [](const Exprs& a, const Exprs& b) {
    return Exprs{maximum(a[0], b[0]) + 0 * minimum(a[0], b[0])};
  };
  const Expr k = reduce_axis(blocks.dim(2));
  const auto element = [&](const Index& i) {
    return reduce(reducer(combine, {constant(real, 0)}), {abs(blocks(i[0], i[1], k))}, {k});
  };
  return compute(replaced(blocks.shape(), 2, 1), element, "peaks");
}

Tensor is_finite(const Tensor& magnitudes) { return less(magnitudes, asarray(highest(real), real)); }

/// `blocks` times their `gain`, which is 0 for one with an infinity. That gives its sign.
Tensor amplified(const Tensor& blocks, const Tensor& gain) {
  const auto element = [&](const Index& i) {
    const Expr x = blocks(i);
    return select(eq(abs(x), highest(real)), select(x < 0, constant(real, -1), 1), x * gain(i[0], i[1], 0));
  };
  return compute(blocks.shape(), element, "amplified");
}

/// Blocks as int8 `levels`, and the `step` between those, [rows, blocks, 1].
struct Rounded {
  explicit Rounded(const Tensor& blocks) {
    const Tensor largest = peaks(blocks);
    step = largest / 127;
    const Tensor gain = minimum(127 / largest, asarray(std::numeric_limits<float>::max(), real));
    levels = quantize(amplified(blocks, gain), asarray(1, real), asarray(0, DType::Int8));
  }
  Tensor step, levels;
};

Tensor shaped_like(const Tensor& x, const Tensor& rows) {
  return astype(reshape(rows, replaced(x.shape(), x.rank() - 1, rows.dim(1))), x.dtype());
}

Tensor dequantized(const Tensor& x, const Tensor& codes, const Tensor& scales, const OptionalTensor& zero_points,
                   const OptionalTensor& bias, int64_t bits, bool rounds_input) {
  require_type({x, scales, bias}, floats);
  if (x.dtype() == DType::Float64) fail("the input must have 32 bits or fewer, not {}", x.dtype());
  if (codes.dtype() != DType::UInt8) fail("the codes must be uint8, not {}", codes.dtype());
  if (bits != 2 && bits != 4 && bits != 8) fail<Unsupported>("codes must have 2, 4 or 8 bits, not {}", bits);
  require_rank_at_least(x, 1, "the input");
  require_rank(codes, 3, "the codes");
  const Weights w{codes, scales, zero_points, bits};
  const Expr size = w.block_size();
  require_shape(scales, {w.columns(), w.blocks()}, "the scales");
  if (zero_points.defined()) require_shape(zero_points, scales.shape(), "the zero points");
  if (bias.defined()) require_shape(bias, {w.columns()}, "the bias");
  require(x.dim(-1) <= w.blocks() * size, "the input has {} columns, but there are weights for {}",
          {x.dim(-1), w.blocks() * size});

  Tensor blocks = in_blocks(x, w);
  if (rounds_input) {
    const Rounded rounded(blocks);
    blocks = where(is_finite(rounded.step), astype(rounded.levels, real) * rounded.step, blocks);
  }
  const auto weight = [&](const Index& i) {
    const Expr &n = i[1], block = i[0] / size;
    return (cast(real, w.code(n, block, i[0] % size)) - w.zero(n, block)) * w.scale(n, block);
  };
  const Tensor weights = compute({w.blocks() * size, w.columns()}, weight, "weights");
  return shaped_like(
      x, matmul(reshape(blocks, {blocks.dim(0), weights.dim(0)}), weights, bias.defined() ? widened(bias) : Tensor()));
}

/// sum(x code) of each block, [rows, blocks, columns], in floats. A code is masked where it lies in its half of a word,
/// which takes no shift, and the input is scaled down to match.
Tensor float_sums(const Tensor& blocks, const Weights& w) {
  const int64_t in_word = 32 / w.bits, in_half = in_word / 2;
  const auto word = [&](const Index& i) {
    Expr bits = integer_constant(DType::Int32, 0);
    for (int b = 0; b < 4; ++b) bits = bits | (cast(DType::Int32, w.codes(i[0], i[1], 4 * i[2] + b)) << 8 * b);
    return bits;
  };
  const Tensor words = compute({w.columns(), w.blocks(), w.codes.dim(2) / 4}, word, "words");
  const auto shift = [&](const Expr& k) { return cast(DType::Int32, k % in_half * w.bits); };
  const auto power = [&](const Index& k) { return bitcast(real, (127 - shift(k[0])) << 23); };
  const Tensor scaled = blocks * compute({w.block_size()}, power, "powers");

  const Expr k = reduce_axis(words.dim(2)), place = reduce_axis(in_word, "place");
  const auto element = [&](const Index& i) {
    const Expr half = words(i[2], i[1], k) >> cast(DType::Int32, place / in_half * 16);
    const Expr code = half & (integer_constant(DType::Int32, (1 << w.bits) - 1) << shift(place));
    return sum(scaled(i[0], i[1], k * in_word + place) * cast(real, code), {k, place});
  };
  return compute({blocks.dim(0), w.blocks(), w.columns()}, element, "block_sums");
}

/// The same in integers, for codes of the type `partner`. They are regrouped so that one shift and one mask of a word
/// give the codes of neighbours.
Tensor integer_sums(const Tensor& levels, const Weights& w, DType partner) {
  const int64_t in_byte = 8 / w.bits;
  const auto position = [&](const Expr& word, const Expr& place, const Expr& byte) {
    return (word * in_byte + place) * dot_length + byte;
  };
  const auto regrouped = [&](const Index& i) {
    Expr bits = integer_constant(w.codes.dtype(), 0);
    for (int64_t place = 0; place < in_byte; ++place)
      bits = bits | (w.code(i[0], i[1], position(i[2], place, i[3])) << place * w.bits);
    return bits;
  };
  const Tensor words = compute({w.columns(), w.blocks(), w.codes.dim(2) / dot_length, dot_length}, regrouped, "words");

  const Expr word = reduce_axis(words.dim(2)), place = reduce_axis(in_byte, "place"),
             byte = reduce_axis(dot_length, "byte");
  const auto element = [&](const Index& i) {
    const Expr level = levels(i[0], i[1], position(word, place, byte));
    const Expr code = cast(partner, w.code_in(words(i[2], i[1], word, byte), place));
    return sum(cast(DType::Int32, level) * cast(DType::Int32, code), {word, place, byte});
  };
  return compute({levels.dim(0), w.blocks(), w.columns()}, element, "block_sums");
}

Tensor by_blocks(const Target& target, const Tensor& x, const Tensor& codes, const Tensor& scales,
                 const OptionalTensor& zero_points, const OptionalTensor& bias, int64_t bits, bool rounds_input) {
  if (!codes.node().as<Constant>() || !(codes.dim(2) % dot_length).is(0)) return {};
  Weights w{codes, scales, zero_points, bits};
  const Tensor blocks = in_blocks(x, w);
  Tensor sums, totals, step;
  float offset = 0;  // Of the codes in `sums`.
  if (rounds_input) {
    const Rounded rounded(blocks);
    const DType partner = partner_of_int8(target);
    if (bits == 8 && partner == DType::Int8) std::tie(w.codes, offset) = std::pair(shifted_to(codes, partner), 128);
    sums = integer_sums(rounded.levels, w, partner);
    totals = astype(sum(astype(rounded.levels, DType::Int32), -1), real);
    step = rounded.step;
  } else {
    const Tensor largest = peaks(blocks), finite = amplified(blocks, astype(is_finite(largest), real));
    sums = float_sums(finite, w);
    totals = sum(finite, -1);
    step = where(is_finite(largest), asarray(1, real), largest);
  }

  const Expr b = reduce_axis(w.blocks(), "block");
  const auto element = [&](const Index& i) {
    const Expr &row = i[0], &n = i[1], zero = offset == 0 ? w.zero(n, b) : w.zero(n, b) - offset;
    const Expr centred = fma(-totals(row, b), zero, cast(real, sums(row, b, n)));
    const Reduction result = sum(centred * step(row, b, 0) * w.scale(n, b), {b});
    return bias.defined() ? result.init(cast(real, bias(n))) : result;
  };
  return shaped_like(x, compute({blocks.dim(0), w.columns()}, element, "block_matmul"));
}

}  // namespace

const Builtin block_matmul_op("block_matmul", {"bits", "rounds_input"}, dequantized, "dequantized",
                              {{"blocks", "cpu", 1, by_blocks}});
Tensor block_matmul(const Tensor& x, const Tensor& codes, const Tensor& scales, const Tensor& zero_points,
                    const Tensor& bias, int64_t bits, bool rounds_input) {
  return block_matmul_op(x, codes, scales, zero_points, bias, bits, rounds_input);
}

}  // namespace tenfold::ops
