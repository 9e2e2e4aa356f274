// Bytes as text, by RFC 4648.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenfold {

std::string to_base64(std::span<const std::byte> bytes);
/// Nothing if the text is not padded base64.
std::optional<std::vector<std::byte>> from_base64(std::string_view text);

}  // namespace tenfold
