// Element types. The numbers are ONNX's, and are stored in artifacts.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tenfold {

enum class DType : uint8_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
  Float6E2M3 = 27,
  Float6E3M2 = 28,
};

struct DTypeInfo {
  std::string_view name;  ///< As NumPy spells it; empty for a number that is no type.
  int bytes = 0;
  char kind = 0;  ///< 'b'ool, 'i'nteger, 'u'nsigned, 'f'loat or 's'torage.
};

/// Indexed by a type's number.
inline constexpr std::array<DTypeInfo, 29> dtype_table = {{
    {},
    {"float32", 4, 'f'},
    {"uint8", 1, 'u'},
    {"int8", 1, 'i'},
    {"uint16", 2, 'u'},
    {"int16", 2, 'i'},
    {"int32", 4, 'i'},
    {"int64", 8, 'i'},
    {},
    {"bool", 1, 'b'},
    {"float16", 2, 'f'},
    {"float64", 8, 'f'},
    {"uint32", 4, 'u'},
    {"uint64", 8, 'u'},
    {},
    {},
    {"bfloat16", 2, 'f'},
    {"float8_e4m3fn", 1, 's'},
    {"float8_e4m3fnuz", 1, 's'},
    {"float8_e5m2", 1, 's'},
    {"float8_e5m2fnuz", 1, 's'},
    {"uint4", 1, 's'},
    {"int4", 1, 's'},
    {"float4_e2m1fn", 1, 's'},
    {"float8_e8m0fnu", 1, 's'},
    {"uint2", 1, 's'},
    {"int2", 1, 's'},
    {"float6_e2m3fn", 1, 's'},
    {"float6_e3m2fn", 1, 's'},
}};

constexpr const DTypeInfo& info(DType type) { return dtype_table[static_cast<size_t>(type)]; }
constexpr std::string_view name_of(DType type) { return info(type).name; }
constexpr int size_of(DType type) { return info(type).bytes; }
constexpr bool is_float(DType type) { return info(type).kind == 'f'; }
constexpr bool is_half(DType type) { return is_float(type) && size_of(type) == 2; }
constexpr bool is_signed_integer(DType type) { return info(type).kind == 'i'; }
constexpr bool is_unsigned(DType type) { return info(type).kind == 'u'; }
constexpr bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned(type); }
/// A type of 8 bits or fewer, in the low bits of a byte, that has no arithmetic: it is moved, or read as its bits.
constexpr bool is_storage(DType type) { return info(type).kind == 's'; }

constexpr std::optional<DType> dtype_from_number(int64_t number) {
  if (number < 0 || number >= std::ssize(dtype_table) || dtype_table[number].name.empty()) return std::nullopt;
  return static_cast<DType>(number);
}

constexpr std::optional<DType> dtype_from_name(std::string_view name) {
  for (int number = 0; number < std::ssize(dtype_table); ++number) {
    if (dtype_table[number].name == name) return dtype_from_number(number);
  }
  return std::nullopt;
}

}  // namespace tenfold
