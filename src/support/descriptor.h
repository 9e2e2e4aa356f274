// A file descriptor that closes itself, and the system's words for a failed call.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <span>
#include <string>
#include <system_error>

namespace tenfold {

class Descriptor {
 public:
  /// Takes the result of `open` or the like, which is negative on failure.
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (valid()) ::close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  bool valid() const { return number_ >= 0; }
  int number() const { return number_; }

  /// Writes all of `bytes`, or returns false with `errno` set.
  bool write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) bytes = bytes.subspan(written);
    }
    return true;
  }

 private:
  int number_;
};

/// What `errno` means, such as "No such file or directory".
inline std::string system_message() { return std::generic_category().message(errno); }

}  // namespace tenfold
