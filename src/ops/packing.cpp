#include "ops/packing.h"

#include <bit>

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/positions.h"

namespace tenfold::ops {
namespace {

using enum DType;

/// How the codes of a group make one number.
struct Digits {
  Digits(int64_t radix, int64_t group) {
    if (radix < 2 || radix > 256 || group < 1) fail("cannot pack groups of {} codes below {}", group, radix);
    int64_t power = 1;
    for (int64_t digit = 0; digit < group; ++digit) {
      worth.emplace_back(power);
      if (__builtin_mul_overflow(power, radix, &power)) fail("{} codes below {} don't fit in 63 bits", group, radix);
    }
    width = static_cast<int>(std::bit_width(static_cast<uint64_t>(power - 1)));
  }

  Exprs worth;
  int width = 0;
};

/// The stream of bits in `from`, `from_width` in each element along `axis`, cut into `count` int64 of `width` bits.
Tensor regrouped(const Tensor& from, int from_width, int axis, const Expr& count, int width) {
  const Expr piece = reduce_axis(ceil_div(width - 1, from_width) + 1);
  const auto element = [&](const Index& i) {
    const Expr first = i[axis] * width, source = first / from_width + piece, offset = source * from_width - first;
    const Expr value = cast(UInt64, from.padded(replaced(i, axis, source), constant(from.dtype(), 0)));
    const Expr moved = value << cast(UInt64, maximum(offset, 0)) >> cast(UInt64, maximum(-offset, 0));
    return sum(cast(Int64, moved) & (INT64_MAX >> (63 - width)), {piece});
  };
  return compute(replaced(from.shape(), axis, count), element, "regrouped_bits");
}

void require_words(DType dtype) {
  if (dtype != UInt8 && dtype != UInt32) fail("words must be uint8 or uint32, not {}", dtype);
}

}  // namespace

const auto pack_codes_op =
    define("pack_codes", {"radix", "group", "axis", "dtype"},
           [](const Tensor& codes, int64_t radix, int64_t group, int64_t axis, DType dtype) {
             if (codes.dtype() != UInt8) fail("codes must be uint8, not {}", codes.dtype());
             require_words(dtype);
             const int along = normalize_axis(axis, codes.rank()), word = 8 * size_of(dtype);
             const Digits digits(radix, group);
             const Expr groups = ceil_div(codes.dim(along), group), d = reduce_axis(group);
             const auto number = [&](const Index& i) {
               const Expr code = codes.padded(replaced(i, along, i[along] * group + d), constant(UInt8, 0));
               return sum(cast(Int64, code) * choose(d, digits.worth), {d});
             };
             const Tensor numbers = compute(replaced(codes.shape(), along, groups), number, "groups");
             const Tensor words = regrouped(numbers, digits.width, along, ceil_div(groups * digits.width, word), word);
             return compute(words.shape(), [&](const Index& i) { return cast(dtype, words(i)); }, "pack_codes");
           });
Tensor pack_codes(const Tensor& codes, int64_t radix, int64_t group, int64_t axis, DType dtype) {
  return pack_codes_op(codes, radix, group, axis, dtype);
}

const auto unpack_codes_op =
    define("unpack_codes", {"count", "radix", "group", "axis"},
           [](const Tensor& words, const Expr& count, int64_t radix, int64_t group, int64_t axis) {
             require_words(words.dtype());
             require_sizes({count});
             const int along = normalize_axis(axis, words.rank()), word = 8 * size_of(words.dtype());
             const Digits digits(radix, group);
             const Expr groups = ceil_div(count, group);
             require_shape(words, replaced(words.shape(), along, ceil_div(groups * digits.width, word)), "the words");
             const Tensor numbers = regrouped(words, word, along, groups, digits.width);
             const auto code = [&](const Index& i) {
               const Expr number = numbers(replaced(i, along, i[along] / group));
               return cast(UInt8, number / choose(i[along] % group, digits.worth) % radix);
             };
             return compute(replaced(words.shape(), along, count), code, "unpack_codes");
           });
Tensor unpack_codes(const Tensor& words, const Expr& count, int64_t radix, int64_t group, int64_t axis) {
  return unpack_codes_op(words, count, radix, group, axis);
}

}  // namespace tenfold::ops
