// Editing shapes and indices by position.
#pragma once

#include "expr/expr.h"

namespace tenfold::ops {

/// The entries in [first, last).
template <class T = Expr>
std::vector<T> part(const std::vector<T>& list, size_t first, size_t last) {
  return {list.begin() + first, list.begin() + last};
}
/// The entries from `first` on.
template <class T = Expr>
std::vector<T> tail(const std::vector<T>& list, size_t first) {
  return part(list, first, list.size());
}

/// `list` with `count` entries at `position` replaced by `entries`.
template <class T = Expr>
std::vector<T> spliced(std::vector<T> list, size_t position, size_t count,
                       const std::vector<std::type_identity_t<T>>& entries) {
  const auto after = list.erase(list.begin() + position, list.begin() + position + count);
  list.insert(after, entries.begin(), entries.end());
  return list;
}

inline Exprs replaced(Exprs list, size_t position, const Expr& entry) {
  list[position] = entry;
  return list;
}

}  // namespace tenfold::ops
