#include "runtime/code.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "runtime/message.h"
#include "support/fork.h"
#include "support/memory_file.h"

namespace tenfold::runtime {
namespace {

/// The dynamic loader gives the old code for a path that it has seen, and a debugger opens that path, now or later. So
/// it names this process by number, leads through `descriptors` and so nowhere once that is closed, and spells the
/// file's inode in steps that stay where they are.
std::string path_to(const Descriptor& file, const Descriptor& descriptors) {
  std::error_code error;
  const std::string process = std::filesystem::read_symlink("/proc/self", error);
  struct stat status{};
  if (error || !descriptors.valid() || fstat(file.number(), &status) != 0)
    refuse<Unsupported>("cannot load the model's code through /proc/self/fd: ", system_message());

  std::string path = concatenate("/proc/", process, "/fd/", descriptors.number(), "/");
  for (ino_t bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 == 0 ? "/" : "./";
  return concatenate(path, file.number());
}

}  // namespace

Code::Code(std::string_view elf) {
  const ForkDelay loading;
  const MemoryFile file(elf);
  const Descriptor descriptors(open("/proc/self/fd", O_PATH | O_CLOEXEC));
  library_.reset(dlopen(path_to(file, descriptors).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (library_ != nullptr) entry_ = reinterpret_cast<abi::Entry>(dlsym(library_.get(), abi::entry_name));
  if (entry_ == nullptr) refuse<InvalidModel>("cannot load the model's code: ", dlerror());
}

void Code::Unload::operator()(void* library) const {
  const ForkDelay unloading;
  dlclose(library);
}

}  // namespace tenfold::runtime
