#include "graph/host_array.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "support/lists.h"

namespace tenfold {

HostArray HostArray::zeros(DType dtype, Ints shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail<InvalidInput>("{} is not a valid shape", shape);
  }
  int64_t bytes = contains(shape, 0) ? 0 : size_of(dtype);
  bool overflows = false;
  for (const int64_t extent : shape) overflows |= __builtin_mul_overflow(bytes, extent, &bytes);
  void* memory = overflows ? nullptr : std::calloc(std::max<int64_t>(bytes, 1), 1);
  if (memory == nullptr) fail<InvalidInput>("there is no memory for an array of shape {}", shape);
  return {dtype, std::move(shape), std::shared_ptr<std::byte>(static_cast<std::byte*>(memory), std::free)};
}

HostArray HostArray::of_constant(const Tensor& constant) {
  const Constant* kind = constant.node().as<Constant>();
  ensure(kind != nullptr, "only a constant has elements before the model runs");
  return {constant.dtype(), mapped(constant.shape(), [](const Expr& extent) { return extent->integer; }), kind->data};
}

int64_t HostArray::size() const {
  uint64_t count = 1;  // Unsigned, since the extents beside a 0 may be anything.
  for (const int64_t extent : shape) count *= extent;
  return static_cast<int64_t>(count);
}

}  // namespace tenfold
