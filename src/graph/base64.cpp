#include "graph/base64.h"

#include <array>
#include <cstdint>

namespace tenfold {
namespace {

constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr auto digit_of = [] {
  std::array<int, 256> digits;
  digits.fill(-1);
  for (int digit = 0; digit < 64; ++digit) digits[alphabet[digit]] = digit;
  return digits;
}();

}  // namespace

std::string to_base64(std::span<const std::byte> bytes) {
  std::string text;
  text.reserve(bytes.size() / 3 * 4 + 4);
  uint32_t pending = 0;
  int bits = 0;
  for (const std::byte byte : bytes) {
    pending = pending << 8 | std::to_integer<uint32_t>(byte);
    for (bits += 8; bits >= 6; bits -= 6) text += alphabet[pending >> (bits - 6) & 63];
  }
  if (bits > 0) text += alphabet[pending << (6 - bits) & 63];
  text.append(-text.size() % 4, '=');
  return text;
}

std::optional<std::vector<std::byte>> from_base64(std::string_view text) {
  if (text.size() % 4 != 0) return std::nullopt;
  for (int i = 0; i < 2 && text.ends_with('='); ++i) text.remove_suffix(1);
  std::vector<std::byte> bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  uint32_t pending = 0;
  int bits = 0;
  for (const unsigned char letter : text) {
    if (digit_of[letter] < 0) return std::nullopt;
    pending = pending << 6 | digit_of[letter];
    for (bits += 6; bits >= 8; bits -= 8) bytes.push_back(static_cast<std::byte>(pending >> (bits - 8)));
  }
  return bytes;
}

}  // namespace tenfold
