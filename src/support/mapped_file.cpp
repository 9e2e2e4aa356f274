#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tenfold/error.h>

#include "support/descriptor.h"

namespace tenfold {

MappedFile map_file(const std::string& path) {
  const auto unreadable = [&](const std::string& cause) {
    return InvalidModel("cannot read '" + path + "': " + cause);
  };

  // O_NONBLOCK, because opening a pipe would otherwise wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.valid() || fstat(file.number(), &status) != 0) throw unreadable(system_message());
  if (!S_ISREG(status.st_mode)) throw unreadable(S_ISDIR(status.st_mode) ? "it is a directory" : "not a regular file");

  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0);
  if (address == MAP_FAILED) throw unreadable(system_message());
  return {{static_cast<std::byte*>(address), [size](std::byte* start) { munmap(start, size); }}, size};
}

}  // namespace tenfold
