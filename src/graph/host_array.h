// Arrays of numbers in this process's memory: what the interpreter takes and gives.
#pragma once

#include "expr/scalar.h"
#include "graph/tensor.h"

namespace tenfold {

/// Dense and row-major. Copies share their elements.
struct HostArray {
  DType dtype = DType::Float32;
  Ints shape;
  Bytes data;

  /// A negative extent, or a size beyond the memory there is, is an InvalidInput error.
  static HostArray zeros(DType dtype, Ints shape);
  /// The elements of a constant, which are not copied.
  static HostArray of_constant(const Tensor& constant);

  int64_t size() const;
  int64_t bytes() const { return size() * size_of(dtype); }
  Scalar at(int64_t position) const { return Scalar::read(dtype, data.get() + position * size_of(dtype)); }
  /// Only for an array that `zeros` made.
  void set(int64_t position, const Scalar& value) {
    value.write(const_cast<std::byte*>(data.get()) + position * size_of(dtype));
  }
};

}  // namespace tenfold
