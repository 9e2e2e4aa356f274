// Reading a file by mapping it: nothing is copied, and processes share the pages.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tenfold {

/// A read-only mapping that lives as long as any copy of `data`, or any pointer that aliases it.
struct MappedFile {
  std::shared_ptr<const std::byte> data;  ///< Aligned to a page; null for an empty file.
  size_t size = 0;

  std::span<const std::byte> bytes() const { return {data.get(), size}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

/// Throws InvalidModel, with the path and the cause, unless `path` is a regular file that can be read.
MappedFile map_file(const std::string& path);

}  // namespace tenfold
