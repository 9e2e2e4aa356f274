// Writing a file atomically.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace tenfold {

/// A reader of `path` sees the old file or the new one, never a part, and mappings of the old one stay valid.
/// A link at `path` is followed, and the file keeps its permissions. Throws InvalidModel, with the path and the cause.
void replace_file(const std::string& path, std::span<const std::byte> contents);

}  // namespace tenfold
