// The attributes of a library node: plain data, so that printing, comparing and storing them is written once.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "expr/expr.h"
#include "support/fail.h"

namespace tenfold {

using Ints = std::vector<int64_t>;
using Attribute = std::variant<bool, int64_t, double, std::string, DType, Ints, std::vector<double>, Expr, Exprs>;

struct Attributes : std::map<std::string, Attribute, std::less<>> {
  using map::map;

  template <class T>
  const T& get(std::string_view name) const {
    const auto found = find(name);
    if (found == end()) fail("attribute '{}' is missing", name);
    const T* value = std::get_if<T>(&found->second);
    if (value == nullptr) fail("attribute '{}' has the wrong type", name);
    return *value;
  }
};

}  // namespace tenfold
