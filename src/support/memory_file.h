// A file that is only in memory, for libraries that take nothing but a path.
#pragma once

#include <sys/mman.h>
#include <tenfold/error.h>

#include <string_view>

#include "support/descriptor.h"

namespace tenfold {

struct MemoryFile : Descriptor {
  explicit MemoryFile(std::string_view contents) : Descriptor(memfd_create("tenfold", MFD_CLOEXEC)) {
    if (!valid() || !write(std::as_bytes(std::span(contents))))
      throw Unsupported("cannot make a memory file for the model's code: " + system_message());
  }
};

}  // namespace tenfold
