// Expressions as text for people.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>

#include "expr/expr.h"

namespace tenfold {

/// Chooses the text for a subexpression, or for the array of a load. An empty result asks for the usual text.
struct Naming {
  std::function<std::string(const Expr&)> expression;
  std::function<std::string(const ArrayRef&)> array;
};

/// A large subexpression that occurs more than once is written once, as in "t0 * t0 where t0 = ...".
std::string to_string(const Expr& e, const Naming& naming = {});
/// "[batch, 384]"
std::string to_string(const Exprs& list, const Naming& naming = {});

}  // namespace tenfold

template <>
struct fmt::formatter<tenfold::Expr> : fmt::formatter<std::string_view> {
  auto format(const tenfold::Expr& e, format_context& context) const {
    return formatter<std::string_view>::format(tenfold::to_string(e), context);
  }
};

template <>
struct fmt::formatter<tenfold::DType> : fmt::formatter<std::string_view> {
  auto format(tenfold::DType type, format_context& context) const {
    return formatter<std::string_view>::format(tenfold::name_of(type), context);
  }
};
