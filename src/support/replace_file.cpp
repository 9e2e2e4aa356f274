#include "support/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <tenfold/error.h>

#include <cstdio>
#include <random>

#include "support/descriptor.h"

namespace tenfold {

void replace_file(const std::string& path, std::span<const std::byte> contents) {
  const auto unwritable = [&](const std::string& cause) {
    return InvalidModel("cannot write '" + path + "': " + cause);
  };

  // A rename would replace a device, such as /dev/null, and not write to it.
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) throw unwritable("not a regular file");

  const std::string draft = path + ".partial" + std::to_string(std::random_device()());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid()) throw unwritable(system_message());
  // Without the sync, a power cut could leave the new name on a file with holes.
  if (!file.write(contents) || fsync(file.number()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string cause = system_message();
    unlink(draft.c_str());
    throw unwritable(cause);
  }
}

}  // namespace tenfold
