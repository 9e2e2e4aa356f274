// A file is an entry and then its digest. With that, a file that a crash left incomplete is a miss, and writing
// need not wait for the disk.
#include "driver/cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/fail.h"
#include "support/read_file.h"

namespace tenfold {
namespace {

namespace fs = std::filesystem;

constexpr size_t digest_length = 32;
/// Keeps the look over the folder, on each store, to a few milliseconds.
constexpr size_t most_entries = 1000;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

uint64_t size_limit() {
  const std::string text = environment("TENFOLD_CACHE_MB");
  uint32_t megabytes = 4096;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
  if (!text.empty() && (error != std::errc() || *end != '\0')) {
    fail("TENFOLD_CACHE_MB must be a number of megabytes, or 0 for no cache, not {:?}", text);
  }
  return uint64_t{megabytes} << 20;
}

/// Entries get a folder of their own, so that trimming removes nothing else.
int open_folder() {
  fs::path root = environment("TENFOLD_CACHE_DIR");
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", "tenfold"), std::pair("HOME", ".cache/tenfold")}) {
    if (root.empty() && !environment(variable).empty()) root = fs::path(environment(variable)) / below;
  }
  if (root.empty()) return -1;
  std::error_code ignored;  // Shows as a failure to open.
  fs::create_directories(root, ignored);
  const fs::path folder = root / "compiled";
  mkdir(folder.c_str(), S_IRWXU);
  return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

}  // namespace

std::string digest(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

Cache::Cache() : limit_(size_limit()), folder_(limit_ > 0 ? open_folder() : -1) {
  // Entries are native code.
  struct stat status{};
  const bool is_private = fstat(folder_.number(), &status) == 0 && status.st_uid == geteuid() &&
                          (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  if (is_private) path_ = fmt::format("/proc/self/fd/{}/", folder_.number());
}

std::optional<std::string> Cache::find(const std::string& key) const {
  FileContents file;
  try {
    file = read_file(path_ + key);
  } catch (const InvalidModel&) {
    return std::nullopt;
  }
  const auto image = file.bytes().first(file.size - std::min(file.size, digest_length));
  if (file.text().substr(image.size()) != digest(image)) return std::nullopt;
  utimensat(folder_.number(), key.c_str(), nullptr, 0);
  return std::string(file.text().substr(0, image.size()));
}

void Cache::store(const std::string& key, const std::string& entry) const {
  const auto image = std::as_bytes(std::span(entry));
  if (image.size() + digest_length > limit_) return;
  trim(limit_ - image.size() - digest_length, most_entries - 1);

  // A draft that a kill leaves behind is trimmed like any entry.
  const std::string draft = fmt::format("{}{}.partial{}", path_, key, std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file << entry << digest(image);
  file.close();
  if (!file || std::rename(draft.c_str(), (path_ + key).c_str()) != 0) unlink(draft.c_str());
}

void Cache::trim(uint64_t bytes, size_t entries) const {
  std::vector<std::tuple<int64_t, int64_t, uint64_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); entry != fs::directory_iterator(); entry.increment(error)) {
    struct stat status{};
    if (stat(entry->path().c_str(), &status) == 0)
      files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size, entry->path());
  }
  std::ranges::sort(files, std::greater());
  uint64_t total = 0;
  for (size_t count = 0; const auto& [seconds, nanoseconds, size, path] : files) {
    total += size;
    if (total > bytes || ++count > entries) unlink(path.c_str());
  }
}

}  // namespace tenfold
