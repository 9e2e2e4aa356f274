// Memory that is kept between calls, because fresh pages cost more than most kernels do.
// Whatever can't be allocated throws Unsupported.
#pragma once

#include <array>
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

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const;
  };

  std::unique_ptr<std::byte, Unmap> data_;
};

/// Memory that one call leaves to the next.
class Workspace {
 public:
  std::byte* data() const { return pages_.data(); }

  /// At least `bytes`, and never null. The contents are lost when it has to grow.
  std::byte* reserve(size_t bytes);
  /// The same, but the contents stay.
  std::byte* extend(size_t bytes);
  /// After each call. Gives back a large block, unless two of the recent calls needed a third of it.
  void trim();

 private:
  Pages pages_;
  std::array<size_t, 16> needed_{};  ///< By each recent call, in a ring.
  size_t call_ = 0;                  ///< The place there of the call in progress.
};

/// A buffer for an output, aligned to `abi::alignment`.
void* acquire_output(size_t bytes);
/// Keeps the buffer for a later output of about its size. The oldest are freed once too much is kept.
void recycle_output(void* data) noexcept;

}  // namespace tenfold::runtime
