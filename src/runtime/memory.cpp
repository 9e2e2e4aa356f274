#include "runtime/memory.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "runtime/abi.h"
#include "runtime/message.h"

namespace tenfold::runtime {
namespace {

constexpr size_t huge_page = size_t{2} << 20;
/// More than any address space, and far enough from overflow for all rounding.
constexpr size_t max_bytes = size_t{1} << 60;

constexpr size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void refuse_overflow(size_t bytes) {
  if (bytes > max_bytes) refuse<InvalidInput>("the inputs are too large: the memory that they need overflows");
}

[[noreturn]] void out_of_memory(size_t bytes) {
  refuse<Unsupported>("out of memory: cannot allocate ", bytes, " bytes");
}

/// Lies just before the elements of an output.
struct alignas(abi::alignment) OutputHeader {
  size_t capacity;
};

/// The output buffers that callers have given back, oldest first.
class Recycler {
 public:
  /// Never destroyed, because outputs may be released while the process exits.
  static Recycler& instance() {
    static Recycler& recycler = *new Recycler;
    return recycler;
  }

  OutputHeader* take(size_t capacity) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(kept_.rbegin(), kept_.rend(), [&](Kept kept) { return kept.capacity == capacity; });
    if (found == kept_.rend()) return nullptr;
    OutputHeader* buffer = found->buffer;
    kept_.erase(std::next(found).base());
    kept_bytes_ -= capacity;
    return buffer;
  }

  void keep(OutputHeader* buffer) {
    if (buffer->capacity > max_kept_bytes) return std::free(buffer);
    const std::lock_guard lock(mutex_);
    kept_bytes_ += buffer->capacity;
    while (kept_.size() == max_kept || kept_bytes_ > max_kept_bytes) {
      kept_bytes_ -= kept_.front().capacity;
      std::free(kept_.front().buffer);
      kept_.erase(kept_.begin());
    }
    kept_.push_back({buffer->capacity, buffer});
  }

 private:
  static constexpr size_t max_kept = 256;
  static constexpr size_t max_kept_bytes = size_t{256} << 20;

  struct Kept {
    size_t capacity;
    OutputHeader* buffer;
  };

  Recycler() {
    kept_.reserve(max_kept);
    // A child must not inherit the lock from a thread that it doesn't have.
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  std::vector<Kept> kept_;
  size_t kept_bytes_ = 0;
};

}  // namespace

size_t dense_bytes(DType dtype, std::span<const int64_t> shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  size_t bytes = size_of(dtype);
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > max_bytes) {
      refuse<InvalidInput>("an array of shape [", list_of(shape), "] is too large");
    }
  }
  return bytes;
}

size_t size_class(size_t bytes) {
  refuse_overflow(bytes);
  return round_up(bytes, std::max<size_t>(std::bit_floor(bytes) / 8, abi::alignment));
}

Pages::Pages(size_t bytes) {
  refuse_overflow(bytes);
  // Huge pages pay well before they are full: only contiguous memory fills the L2 cache without conflicts.
  const size_t unit = bytes >= huge_page / 8 ? huge_page : getpagesize();
  const size_t size = round_up(std::max<size_t>(bytes, 1), unit);

  // Maps one unit too many, and trims both ends to reach the alignment.
  void* mapping = mmap(nullptr, size + unit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % unit;
  std::byte* start = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(start + size, unit - lead);

  if (unit == huge_page) madvise(start, size, MADV_HUGEPAGE);
  data_ = {start, Unmap{size}};
}

void Pages::Unmap::operator()(std::byte* start) const { munmap(start, size); }

std::byte* Workspace::reserve(size_t bytes) {
  if (data() == nullptr || bytes > pages_.size()) {
    pages_ = Pages();
    pages_ = Pages(size_class(bytes));
  }
  needed_[call_] = std::max(needed_[call_], bytes);
  return data();
}

std::byte* Workspace::extend(size_t bytes) {
  if (data() == nullptr || bytes > pages_.size()) {
    // Doubling keeps the copying linear for a loop that adds a little at a time.
    Pages larger(std::max(bytes, 2 * pages_.size()));
    std::copy_n(data(), pages_.size(), larger.data());
    pages_ = std::move(larger);
  }
  return reserve(bytes);
}

void Workspace::trim() {
  constexpr size_t always_kept = size_t{32} << 20;
  const auto needed_it = [&](size_t bytes) { return bytes >= pages_.size() / 3; };
  if (pages_.size() > always_kept && std::ranges::count_if(needed_, needed_it) < 2) pages_ = Pages();
  call_ = (call_ + 1) % needed_.size();
  needed_[call_] = 0;
}

void* acquire_output(size_t bytes) {
  const size_t capacity = size_class(sizeof(OutputHeader) + bytes);
  if (OutputHeader* kept = Recycler::instance().take(capacity)) return kept + 1;

  // Not `Pages`: a caller may hold very many outputs, so they are neither padded nor each a mapping.
  const bool huge = capacity >= huge_page;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? huge_page : abi::alignment, capacity) != 0) out_of_memory(bytes);
  if (huge) madvise(memory, capacity, MADV_HUGEPAGE);
  return new (memory) OutputHeader{capacity} + 1;
}

void recycle_output(void* data) noexcept {
  if (data != nullptr) Recycler::instance().keep(static_cast<OutputHeader*>(data) - 1);
}

}  // namespace tenfold::runtime
