// Reading a file into memory. What fails throws InvalidModel, with the path and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tenfold {

/// It lives as long as any copy of `data`, or any pointer that aliases it.
struct FileContents {
  std::shared_ptr<const std::byte> data;  ///< Aligned to 64 bytes.
  size_t size = 0;

  std::span<const std::byte> bytes() const { return {data.get(), size}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

/// A copy of at most `most` bytes from `offset` on, which nothing that later happens to the file can change.
FileContents read_file(const std::string& path, size_t offset = 0, size_t most = SIZE_MAX);

/// Processes share the pages. Writing into the file changes them, and reading past a new end is SIGBUS.
FileContents map_file(const std::string& path);

}  // namespace tenfold
