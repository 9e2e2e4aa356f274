// Single operations and constants as source text, with the meaning that expr.h gives them and not C's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/source/dialect.h"
#include "expr/scalar.h"

namespace tenfold::source {

/// The text of an expression, and how tightly it binds.
struct Code {
  enum Level : uint8_t { Choice, Logic, Comparison, Bits, Sum, Product, Unary, Atom };

  std::string text;
  Level level = Atom;

  /// In parentheses, unless it binds at least as tightly as `needed`.
  std::string within(Level needed) const { return level >= needed ? text : "(" + text + ")"; }
};

class ScalarPrinter {
 public:
  explicit ScalarPrinter(const Dialect& dialect) : dialect(dialect) {}

  /// A type without arithmetic, such as float16, is held as an unsigned integer of its size.
  std::string type(DType dtype) const;
  /// Of an array's elements and a kernel's parameters.
  std::string stored_type(DType dtype) const;
  /// An expression's type, or int32 for an int64 that the dialect narrows.
  DType computed_as(const Expr& e) const;
  Code literal(const Scalar& value) const;
  /// Any operation other than a leaf, Load, Masked or Check.
  Code apply(const Expr& e, const std::vector<Code>& args);
  /// The definitions of the functions that `apply` has called.
  std::string helpers() const;

  const Dialect& dialect;

 private:
  Code apply_as_typed(const Expr& e, const std::vector<Code>& args);
  Code apply_to_floats(const Expr& e, const std::vector<Code>& args);
  Code apply_to_integers(const Expr& e, const std::vector<Code>& args);
  Code convert(const Expr& e, const Code& x);
  /// Calls a function for `e` of the parameters `a` and `b`. In `body`, {T} is its type, {U} an unsigned type that
  /// is not promoted and at least as wide, and {bits} its width.
  Code helper(const Expr& e, const std::vector<Code>& args, std::string_view body);

  std::map<std::string, std::string> helpers_;
};

}  // namespace tenfold::source
