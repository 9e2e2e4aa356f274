// Where each tensor lies in memory, and the translation of logical loads and stores into flat ones.
#pragma once

#include <unordered_map>

#include "loops/statement.h"
#include "schedule/iteration.h"
#include "schedule/layout.h"

namespace tenfold {

struct Buffer {
  /// Holds `extents` elements along each axis of `like`, from `origin` on.
  Buffer(const Array& like, Layout layout, Index origin, const Shape& extents);
  /// Holds all of `like`, and its margins.
  Buffer(const Array& like, const Layout& layout);

  Index coordinates(const Index& index) const;
  Expr offset(const Index& index) const;

  Layout layout;
  Index origin;
  Shape shape;  ///< In memory.
  ArrayRef memory;
  Expr start = 0;  ///< The element of `memory` at which it begins.
};

class Storage {
 public:
  void bind(const ArrayRef& tensor, Buffer buffer) { buffers_.insert_or_assign(tensor, std::move(buffer)); }
  bool has(const ArrayRef& tensor) const { return buffers_.contains(tensor); }
  const Buffer& operator[](const ArrayRef& tensor) const;

  /// Makes loads and stores of bound tensors flat. A mask goes where the buffer is known to hold the element.
  Block flatten(const Block& block) const;

 private:
  std::unordered_map<ArrayRef, Buffer> buffers_;
};

}  // namespace tenfold
