#include "expr/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/fail.h"

namespace tenfold {
namespace {

static_assert(std::endian::native == std::endian::little, "narrow values are the first bytes of wide ones");

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The nearest number with `fraction_bits` bits after the point and a normal exponent of at most `max_exponent`.
double round_to_format(double value, int fraction_bits, int max_exponent) {
  if (!std::isfinite(value) || value == 0) return value;
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(value), 1 - max_exponent) - fraction_bits);
  const double rounded = std::nearbyint(value / spacing) * spacing;
  return std::ilogb(rounded) > max_exponent ? std::copysign(infinity, value) : rounded;
}

double decode_float16(uint64_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double magnitude = exponent == 31  ? (fraction == 0 ? infinity : std::nan(""))
                           : exponent == 0 ? std::ldexp(fraction, -24)
                                           : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

uint64_t encode_float16(double value) {
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  // The leading bit of a normal number carries into the exponent field.
  const int exponent = std::max(std::ilogb(value), -14);
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(std::abs(value), 10 - exponent)));
}

Scalar from_bits(DType dtype, uint64_t bits) {
  switch (dtype) {
    case DType::Float64: return {dtype, 0, std::bit_cast<double>(bits)};
    case DType::Float32: return {dtype, 0, std::bit_cast<float>(static_cast<uint32_t>(bits))};
    case DType::BFloat16: return {dtype, 0, std::bit_cast<float>(static_cast<uint32_t>(bits << 16))};
    case DType::Float16: return {dtype, 0, decode_float16(bits & 0xffff)};
    default: return Scalar::of_integer(dtype, static_cast<int64_t>(bits));
  }
}

uint64_t to_bits(const Scalar& x) {
  switch (x.dtype) {
    case DType::Float64: return std::bit_cast<uint64_t>(x.real);
    case DType::Float32: return std::bit_cast<uint32_t>(static_cast<float>(x.real));
    case DType::BFloat16: return std::bit_cast<uint32_t>(static_cast<float>(x.real)) >> 16;
    case DType::Float16: return encode_float16(x.real);
    default: return static_cast<uint64_t>(x.integer);
  }
}

/// The bits of the integer of type `dtype` that is nearest to `value` towards zero.
int64_t saturate(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  const bool is_signed = is_signed_integer(dtype);
  const int magnitude_bits = 8 * size_of(dtype) - is_signed;
  const uint64_t greatest = ~uint64_t{0} >> (64 - magnitude_bits);
  const double limit = std::ldexp(1.0, magnitude_bits);
  if (value >= limit) return static_cast<int64_t>(greatest);
  if (!is_signed) return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return value <= -limit ? static_cast<int64_t>(~greatest) : static_cast<int64_t>(value);
}

/// Converts straight to float32, since a detour through float64 would round twice.
template <class Integer>
Scalar integer_to_float(DType dtype, Integer value) {
  if (dtype == DType::Float32) return {dtype, 0, static_cast<float>(value)};
  return Scalar::of_real(dtype, static_cast<double>(value));
}

Scalar convert(DType dtype, const Scalar& x) {
  if (is_float(x.dtype)) return Scalar::of_real(dtype, x.real);
  if (x.dtype == DType::UInt64 && is_float(dtype)) return integer_to_float(dtype, static_cast<uint64_t>(x.integer));
  return Scalar::of_integer(dtype, x.integer);
}

bool less(const Scalar& a, const Scalar& b) {
  if (is_float(a.dtype)) return a.real < b.real;
  return a.dtype == DType::UInt64 ? to_bits(a) < to_bits(b) : a.integer < b.integer;
}

bool equal(const Scalar& a, const Scalar& b) { return is_float(a.dtype) ? a.real == b.real : a.integer == b.integer; }

/// -0 counts as less than +0, so that the order of the operands never matters.
double float_minimum(double a, double b) { return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b; }

/// float64 has over twice the precision of the other types, so rounding its sum, product, quotient or root once more
/// gives their correctly rounded one.
double apply_to_floats(Op op, DType dtype, std::span<const Scalar> args) {
  const double a = args.front().real, b = args.back().real;
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Fma: return dtype == DType::Float64 ? std::fma(a, args[1].real, b) : std::fmaf(a, args[1].real, b);
    case Op::Min: return float_minimum(a, b);
    case Op::Max: return -float_minimum(-a, -b);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Pow: return std::pow(a, b);
    default: fail<InternalError>("internal error: {} has no meaning for {}", name_of(op), name_of(dtype));
  }
}

uint64_t floor_divide(const Scalar& x, const Scalar& y) {
  const int64_t a = x.integer, b = y.integer;
  if (b == 0) return 0;
  if (is_unsigned(x.dtype)) return to_bits(x) / to_bits(y);
  if (b == -1) return -to_bits(x);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/// Works on unsigned bits, which wrap, and leaves narrowing to the caller.
uint64_t apply_to_integers(Op op, DType dtype, std::span<const Scalar> args) {
  const Scalar &x = args.front(), &y = args.back();
  const uint64_t a = x.integer, b = y.integer;
  const auto fold = [&](auto combine) {
    uint64_t result = a;
    for (const Scalar& next : args.subspan(1)) result = combine(result, next.integer);
    return result;
  };
  switch (op) {
    case Op::Add: return fold(std::plus<uint64_t>());
    case Op::Mul: return fold(std::multiplies<uint64_t>());
    case Op::And: return fold(std::bit_and<uint64_t>());
    case Op::Or: return fold(std::bit_or<uint64_t>());
    case Op::Xor: return a ^ b;
    case Op::Not: return dtype == DType::Bool ? !a : ~a;
    case Op::Sub: return a - b;
    case Op::Neg: return -a;
    case Op::Abs: return is_signed_integer(dtype) && x.integer < 0 ? -a : a;
    case Op::Fma: return a * to_bits(args[1]) + b;
    case Op::Div: return floor_divide(x, y);
    case Op::Mod: return b == 0 ? 0 : a - floor_divide(x, y) * b;
    case Op::Min: return less(x, y) ? a : b;
    case Op::Max: return less(x, y) ? b : a;
    case Op::Shl: return b < 64 ? a << b : 0;
    case Op::Shr: return is_signed_integer(dtype) ? x.integer >> std::min<uint64_t>(b, 63) : b < 64 ? a >> b : 0;
    case Op::Clamp: return y.integer <= 0 ? 0 : std::clamp<int64_t>(x.integer, 0, y.integer - 1);
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return a;
    default: fail<InternalError>("internal error: {} has no meaning for {}", name_of(op), name_of(dtype));
  }
}

}  // namespace

Scalar Scalar::of_integer(DType dtype, int64_t value) {
  if (is_float(dtype)) return integer_to_float(dtype, value);
  if (dtype == DType::Bool) return {dtype, value != 0};
  const int unused = 64 - 8 * size_of(dtype);
  const uint64_t high = static_cast<uint64_t>(value) << unused;
  return {dtype, is_unsigned(dtype) ? static_cast<int64_t>(high >> unused) : static_cast<int64_t>(high) >> unused};
}

Scalar Scalar::of_real(DType dtype, double value) {
  switch (dtype) {
    case DType::Float64: return {dtype, 0, value};
    case DType::Float32: return {dtype, 0, static_cast<float>(value)};
    case DType::Float16: return {dtype, 0, round_to_format(value, 10, 15)};
    case DType::BFloat16: return {dtype, 0, round_to_format(value, 7, 127)};
    case DType::Bool: return {dtype, value != 0};
    default: return {dtype, saturate(dtype, value)};
  }
}

Scalar Scalar::read(DType dtype, const void* address) {
  const auto read_as = [&]<class Bits>(Bits bits) {
    std::memcpy(&bits, address, sizeof bits);
    return from_bits(dtype, bits);
  };
  switch (size_of(dtype)) {
    case 1: return read_as(uint8_t{});
    case 2: return read_as(uint16_t{});
    case 4: return read_as(uint32_t{});
    default: return read_as(uint64_t{});
  }
}

void Scalar::write(void* address) const {
  const uint64_t bits = to_bits(*this);
  std::memcpy(address, &bits, size_of(dtype));
}

Scalar evaluate(Op op, DType dtype, std::span<const Scalar> args) {
  switch (op) {
    case Op::Cast: return convert(dtype, args[0]);
    case Op::Bitcast: return from_bits(dtype, to_bits(args[0]));
    case Op::Select: return args[0].integer ? args[1] : args[2];
    case Op::Eq: return {dtype, equal(args[0], args[1])};
    case Op::Lt: return {dtype, less(args[0], args[1])};
    case Op::Le: return {dtype, less(args[0], args[1]) || equal(args[0], args[1])};
    default:
      if (is_float(dtype)) return Scalar::of_real(dtype, apply_to_floats(op, dtype, args));
      return Scalar::of_integer(dtype, static_cast<int64_t>(apply_to_integers(op, dtype, args)));
  }
}

}  // namespace tenfold
