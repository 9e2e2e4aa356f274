#include "runtime/code.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "runtime/message.h"

namespace tenfold::runtime {

Code::Code(std::string_view elf) : file_(memfd_create("tenfold", MFD_CLOEXEC)), library_(nullptr, dlclose) {
  if (!file_.valid() || !file_.write(std::as_bytes(std::span(elf)))) {
    refuse<Unsupported>("cannot make a memory file for the model's code: ", system_message());
  }
  library_.reset(dlopen(concatenate("/proc/self/fd/", file_.number()).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (library_ != nullptr) entry_ = reinterpret_cast<abi::Entry>(dlsym(library_.get(), abi::entry_name));
  if (entry_ == nullptr) refuse<InvalidModel>("cannot load the model's code: ", dlerror());
}

}  // namespace tenfold::runtime
