// Loading an artifact's machine code into this process.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/abi.h"

namespace tenfold::runtime {

/// It keeps no file descriptor.
class Code {
 public:
  explicit Code(std::string_view elf);

  abi::Entry entry() const { return entry_; }

 private:
  struct Unload {
    void operator()(void* library) const;
  };

  std::unique_ptr<void, Unload> library_;
  abi::Entry entry_ = nullptr;
};

}  // namespace tenfold::runtime
