// Exhaustive visits of a std::variant, written as a list of lambdas.
#pragma once

#include <utility>
#include <variant>

namespace tenfold {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class Variant, class... Cases>
decltype(auto) match(Variant&& variant, Cases... cases) {
  return std::visit(Overloaded<Cases...>{std::move(cases)...}, std::forward<Variant>(variant));
}

}  // namespace tenfold
