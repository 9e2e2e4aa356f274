// Editing shapes and indices by position.
#pragma once

#include "expr/expr.h"

namespace tenfold::ops {

/// The entries in [first, last).
inline Exprs part(const Exprs& list, size_t first, size_t last) { return {list.begin() + first, list.begin() + last}; }
/// The entries from `first` on.
inline Exprs tail(const Exprs& list, size_t first) { return part(list, first, list.size()); }

/// `list` with `count` entries at `position` replaced by `entries`.
inline Exprs spliced(Exprs list, size_t position, size_t count, const Exprs& entries) {
  const auto after = list.erase(list.begin() + position, list.begin() + position + count);
  list.insert(after, entries.begin(), entries.end());
  return list;
}

inline Exprs replaced(Exprs list, size_t position, const Expr& entry) {
  list[position] = entry;
  return list;
}

}  // namespace tenfold::ops
