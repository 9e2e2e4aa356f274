#include "ops/storage_types.h"

#include <cmath>
#include <limits>

#include "ops/scalar_functions.h"

namespace tenfold::ops::scalar {
namespace {

using enum DType;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// A sign, an exponent and a fraction. The last three fields are codes, and 0 stands for none.
struct Minifloat {
  int fraction_bits, bias;
  int greatest, nan = 0, infinity = 0;
};

Minifloat format_of(DType dtype) {
  switch (dtype) {
    case Float8E4M3FN: return {3, 7, 0x7e, 0x7f};
    case Float8E4M3FNUZ: return {3, 8, 0x7f, 0x80};
    case Float8E5M2: return {2, 15, 0x7b, 0x7e, 0x7c};
    case Float8E5M2FNUZ: return {2, 16, 0x7f, 0x80};
    case Float6E2M3: return {3, 1, 0x1f};
    case Float6E3M2: return {2, 3, 0x1f};
    default: return {1, 1, 0x7};
  }
}

int sign_mask(DType dtype) { return 1 << (bits_of(dtype) - 1); }

Expr decode_minifloat(DType dtype, const Expr& code) {
  const Minifloat f = format_of(dtype);
  const Expr size = code & (sign_mask(dtype) - 1);
  const Expr normal = bitcast(Float32, (size << (23 - f.fraction_bits)) + ((127 - f.bias) << 23));
  const Expr subnormal = cast(Float32, size) * std::ldexp(1.0, 1 - f.bias - f.fraction_bits);
  Expr value = select(size < (1 << f.fraction_bits), subnormal, normal);
  if (f.nan != 0) value = select((size > f.greatest) | eq(code, f.nan), not_a_number, value);
  if (f.infinity != 0) value = select(eq(size, f.infinity), highest(Float32), value);
  return select(eq(code & sign_mask(dtype), 0), value, -value);
}

/// The magnitude of a float32 or float64 as its bits, with its exponent rebased to `bias`.
struct Magnitude {
  Magnitude(const Expr& x, int bias)
      : fraction_bits(x.dtype() == Float32 ? 23 : 52),
        bits(bitcast(x.dtype() == Float32 ? Int32 : Int64, abs(x)) -
             (int64_t{x.dtype() == Float32 ? 127 - bias : 1023 - bias} << fraction_bits)) {}

  int fraction_bits;
  Expr bits;
};

Expr encode_minifloat(DType dtype, const Expr& x, bool saturate) {
  const Minifloat f = format_of(dtype);
  const auto [fraction_bits, bits] = Magnitude(x, f.bias);
  const int dropped = fraction_bits - f.fraction_bits;
  const Expr normal = (bits + ((int64_t{1} << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
  const Expr subnormal = round(abs(x) * std::ldexp(1.0, f.bias - 1 + f.fraction_bits));
  const Expr rounded = select(abs(x) < std::ldexp(1.0, 1 - f.bias), cast(Int32, subnormal), cast(Int32, normal));

  const int overflow = saturate || f.nan == 0 ? f.greatest : f.infinity != 0 ? f.infinity : f.nan;
  const Expr size = select(rounded > f.greatest, overflow, rounded);
  // Where the code of -0 is the NaN, zero has no sign.
  const Expr negative = f.nan == sign_mask(dtype) ? sign_bit(x) & ne(size, 0) : sign_bit(x);
  const Expr sign = cast(Int32, negative) * sign_mask(dtype);
  return select(is_nan(x), f.nan == 0 ? sign ^ sign_mask(dtype) : sign | f.nan, sign | size);
}

Expr decode_power_of_two(const Expr& code) {
  return select(eq(code, 255), not_a_number, bitcast(Float32, maximum(code << 23, 1 << 22)));
}

Expr encode_power_of_two(const Expr& x, bool saturate, const std::string& rounding) {
  const auto [fraction_bits, bits] = Magnitude(cast(Float64, x), 127);
  const int64_t one = int64_t{1} << fraction_bits;
  const Expr exponent = (bits + (rounding == "up" ? one - 1 : rounding == "nearest" ? one / 2 : 0)) >> fraction_bits;
  const Expr within = minimum(maximum(exponent, 0), 254);
  return select(saturate ? is_nan(x) : is_nan(x) | ne(within, exponent), 255, within);
}

}  // namespace

int bits_of(DType dtype) {
  if (dtype == Int2 || dtype == UInt2) return 2;
  if (dtype == Int4 || dtype == UInt4 || dtype == Float4E2M1) return 4;
  return dtype == Float6E2M3 || dtype == Float6E3M2 ? 6 : 8 * size_of(dtype);
}

DType decoded_type(DType dtype) {
  if (dtype == Int2 || dtype == Int4) return Int8;
  if (dtype == UInt2 || dtype == UInt4) return UInt8;
  return is_storage(dtype) ? Float32 : dtype;
}

Expr decode(const Expr& x) {
  const DType dtype = x.dtype(), decoded = decoded_type(dtype);
  if (!is_storage(dtype)) return x;
  if (is_integer(decoded)) {
    const int unused = 8 - bits_of(dtype);
    return bitcast(decoded, x) << unused >> unused;
  }
  const Expr code = cast(Int32, bitcast(UInt8, x));
  return dtype == Float8E8M0 ? decode_power_of_two(code) : decode_minifloat(dtype, code);
}

Expr encode(DType dtype, const Expr& x, bool saturate, const std::string& rounding) {
  if (is_integer(decoded_type(dtype))) {
    const Expr whole = cast(Int64, x), code = bitcast(dtype, cast(UInt8, whole) & ((1 << bits_of(dtype)) - 1));
    return is_float(x.dtype()) ? select(eq(cast(Int64, decode(code)), whole), code, constant(dtype, 0)) : code;
  }
  const Expr real = x.dtype() == Float64 ? x : cast(Float32, x);
  const Expr code =
      dtype == Float8E8M0 ? encode_power_of_two(real, saturate, rounding) : encode_minifloat(dtype, real, saturate);
  return bitcast(dtype, cast(UInt8, code));
}

}  // namespace tenfold::ops::scalar
