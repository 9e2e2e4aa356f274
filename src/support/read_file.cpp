#include "support/read_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tenfold/error.h>

#include <algorithm>
#include <cstdlib>

#include "support/descriptor.h"

namespace tenfold {
namespace {

/// A regular file that is open for reading.
struct OpenFile {
  // O_NONBLOCK, because opening a pipe would otherwise wait for a writer.
  explicit OpenFile(const std::string& path)
      : path(path), descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (!descriptor.valid() || fstat(descriptor.number(), &status) != 0) refuse(system_message());
    if (!S_ISREG(status.st_mode)) refuse(S_ISDIR(status.st_mode) ? "it is a directory" : "not a regular file");
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InvalidModel("cannot read '" + path + "': " + cause);
  }

  size_t size() const { return status.st_size; }
  bool has_changed() const {
    struct stat now{};
    return fstat(descriptor.number(), &now) != 0 || now.st_size != status.st_size ||
           now.st_mtim.tv_sec != status.st_mtim.tv_sec || now.st_mtim.tv_nsec != status.st_mtim.tv_nsec;
  }

  std::string path;
  Descriptor descriptor;
  struct stat status{};
};

/// Huge pages fill several times as quickly as small ones.
std::shared_ptr<std::byte> allocate(size_t size) {
  constexpr size_t cache_line = 64, huge_page = size_t{2} << 20;
  void* memory = nullptr;
  if (posix_memalign(&memory, size >= huge_page ? huge_page : cache_line, std::max(size, cache_line)) != 0)
    throw Unsupported("out of memory: cannot allocate " + std::to_string(size) + " bytes");
  if (size >= huge_page) madvise(memory, size, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), std::free};
}

}  // namespace

FileContents read_file(const std::string& path, size_t offset, size_t most) {
  const OpenFile file(path);
  const size_t size = std::min(most, file.size() - std::min(offset, file.size()));
  const std::shared_ptr<std::byte> data = allocate(size);
  size_t done = 0;
  while (done < size) {
    const ssize_t count =
        pread(file.descriptor.number(), data.get() + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) file.refuse(system_message());
    if (count > 0) done += count;
  }
  if (done < size || file.has_changed()) file.refuse("it changed while it was being read");
  return {data, size};
}

FileContents map_file(const std::string& path) {
  const OpenFile file(path);
  const size_t size = file.size();
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor.number(), 0);
  if (address == MAP_FAILED) file.refuse(system_message());
  return {{static_cast<std::byte*>(address), [size](std::byte* start) { munmap(start, size); }}, size};
}

}  // namespace tenfold
