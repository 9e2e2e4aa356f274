// Memory that is kept between calls, because fresh pages cost more than most kernels do.
// Whatever can't be allocated throws Unsupported.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "support/dtype.h"

namespace tenfold::runtime {

/// The bytes of a dense array. A size that overflows is InvalidInput.
size_t dense_bytes(DType dtype, std::span<const int64_t> shape);

/// Rounds up to one of eight sizes in each doubling, so that memory fits again when shapes vary a little.
/// A size that overflowed is InvalidInput.
size_t size_class(size_t bytes);

/// An anonymous mapping: zeroed at first, and in huge pages when it is large.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes);

  std::byte* data() const { return data_.get(); }
  size_t size() const { return data_.get_deleter().size; }

  /// At least `bytes`, and never null. The contents are lost when it has to grow.
  std::byte* reserve(size_t bytes) {
    if (bytes > size() || data_ == nullptr) grow(bytes);
    return data();
  }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const;
  };

  void grow(size_t bytes);

  std::unique_ptr<std::byte, Unmap> data_;
};

/// A buffer for an output, aligned to `abi::alignment`.
void* acquire_output(size_t bytes);
/// Keeps the buffer for a later output of about its size. The oldest are freed once too much is kept.
void recycle_output(void* data) noexcept;

}  // namespace tenfold::runtime
