// The compile cache: entries in a folder of the user's own, each under a digest of all that decided it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "support/descriptor.h"

namespace tenfold {

/// 32 hexadecimal digits. It guards against accidents, not attackers.
std::string digest(std::span<const std::byte> bytes);

/// It is only ever a shortcut: where its folder can't be trusted, read or written, it holds nothing.
class Cache {
 public:
  /// As TENFOLD_CACHE_DIR and TENFOLD_CACHE_MB say.
  Cache();

  bool is_usable() const { return !path_.empty(); }
  std::optional<std::string> find(const std::string& key) const;
  /// Makes room by removing the entries that were used longest ago.
  void store(const std::string& key, const std::string& entry) const;

 private:
  void trim(uint64_t bytes, size_t entries) const;

  uint64_t limit_;
  Descriptor folder_;
  std::string path_;  ///< Through `folder_`, so that it stays the folder that was checked.
};

}  // namespace tenfold
