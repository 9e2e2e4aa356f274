// Loading an artifact's machine code into this process.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/abi.h"
#include "support/descriptor.h"

namespace tenfold::runtime {

/// The dynamic loader knows a library by its path, and returns the old code for a path that it has seen. So the code
/// goes into a memory file, whose number, and with it its path, stays taken for as long as it is loaded.
class Code {
 public:
  explicit Code(std::string_view elf);

  abi::Entry entry() const { return entry_; }

 private:
  Descriptor file_;
  std::unique_ptr<void, int (*)(void*)> library_;
  abi::Entry entry_ = nullptr;
};

}  // namespace tenfold::runtime
