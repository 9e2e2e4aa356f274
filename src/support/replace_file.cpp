#include "support/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <tenfold/error.h>

#include <cstdio>
#include <filesystem>
#include <random>

#include "support/descriptor.h"

namespace tenfold {
namespace {

/// Where the links at `path` lead, even if nothing is there yet. They must not form a circle.
std::string destination_of(std::filesystem::path path) {
  for (std::error_code not_a_link;;) {
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
}

/// Only root may give a file away. If even the group can't be kept, the new one gains nothing by the old one's rights.
void copy_permissions(const struct stat& old, const Descriptor& file) {
  const bool has_group =
      fchown(file.number(), old.st_uid, old.st_gid) == 0 || fchown(file.number(), -1, old.st_gid) == 0;
  fchmod(file.number(), old.st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

void replace_file(const std::string& path, std::span<const std::byte> contents) {
  const auto unwritable = [&](const std::string& cause) {
    return InvalidModel("cannot write '" + path + "': " + cause);
  };

  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) throw unwritable(system_message());
  // A rename would replace a device, such as /dev/null, and not write to it.
  if (exists && !S_ISREG(old.st_mode)) throw unwritable("not a regular file");

  const std::string destination = destination_of(path);
  const std::string draft = destination + ".partial" + std::to_string(std::random_device()());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666));
  if (!file.valid()) throw unwritable(system_message());
  if (exists) copy_permissions(old, file);
  // Without the sync, a power cut could leave the new name on a file with holes.
  if (!file.write(contents) || fsync(file.number()) != 0 || std::rename(draft.c_str(), destination.c_str()) != 0) {
    const std::string cause = system_message();
    unlink(draft.c_str());
    throw unwritable(cause);
  }
}

}  // namespace tenfold
