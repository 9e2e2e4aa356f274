// The one expression type, for shapes, indices and values.
//
// Expressions are immutable and hash-consed: equal ones are the same object, so `==` compares structure in constant
// time. Building one simplifies it. A variable carries its own range, so simplification needs no context.
//
// An int64 expression made of variables and constants is an *index*: it is assumed not to overflow, and is kept as a
// canonical polynomial; its value is unspecified where it divides by a dimension that is 0. Integers that come from
// data wrap, as do huge constants, and floats get no algebra at all.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace tenfold {

// clang-format off
enum class Op : uint8_t {
  Const, Var,
  Load,                                  // of `array`, at the arguments
  Cast, Bitcast,                         // float to integer truncates and saturates; NaN gives 0
  Add, Mul,                              // any number of arguments in an index, else two
  Sub, Neg, Abs, Fma,
  Div, Mod,                              // integers round down, and give 0 for a divisor of 0; Mod is for integers
  Min, Max,                              // a NaN wins
  Eq, Lt, Le,
  Not, And, Or, Xor,                     // logical or bitwise; a logical And has any number of arguments
  Shl, Shr,                              // by the width or more: as if one bit at a time
  Select,                                // only the chosen side's loads need be in bounds
  Sqrt, Floor, Ceil, Round,              // Round takes ties to even
  Exp, Log, Tanh, Erf, Sin, Cos, Pow,    // lowered to polynomials
  Clamp,                                 // (x, n): the nearest index in [0, n)
  Check,                                 // (condition, value, details...): the value; fails the call with `text` if false
  Masked,                                // (condition, load): in loop programs, a load that is skipped if false
};
// clang-format on

struct ExprNode;

class Expr {
 public:
  Expr() = default;
  /// Literals. Beside an operand of another type, a constant takes that type.
  Expr(int value);
  Expr(int64_t value);
  Expr(float value);
  Expr(double value);
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode* get() const { return node_.get(); }
  bool defined() const { return node_ != nullptr; }
  /// Whether the two are the same expression. `eq` builds a comparison.
  bool operator==(const Expr&) const = default;

  Op op() const;
  DType dtype() const;
  const Expr& arg(size_t i) const;
  /// The value of an integer or bool constant.
  std::optional<int64_t> as_int() const;
  bool is(int64_t value) const { return as_int() == value; }
  /// Of a variable made by `axis`.
  const Expr& extent() const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

using Exprs = std::vector<Expr>;
using Shape = Exprs;
using Index = Exprs;

/// What a load reads: a graph's tensor or a loop program's buffer. Its address is its identity.
struct Array {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;
  uint64_t serial = next_serial();

  /// Counts up, so that things can be ordered by age and never by address.
  static uint64_t next_serial();
};
using ArrayRef = std::shared_ptr<const Array>;

struct ExprNode {
  Op op = Op::Const;
  DType dtype = DType::Int64;
  Exprs args;
  int64_t integer = 0;  ///< An integer constant (the bits, for uint64), or a variable's serial number.
  double real = 0;      ///< A float constant, already rounded to its type.
  std::string text;     ///< A variable's name, or the message of a Check, in which "{}" stands for each detail.
  ArrayRef array;
  Expr extent;           ///< An axis lies in [0, extent).
  int64_t estimate = 0;  ///< A dimension's typical size, for costs only.

  // Derived from the above.
  int64_t low = INT64_MIN, high = INT64_MAX;  ///< Constant bounds of an integer or bool.
  int depth = 0;
  bool is_index = false;
  bool has_load = false;
  bool has_check = false;
  bool has_axis = false;
  /// An index's value at two points, where each axis is at its start and at its end; NaN if not known. What fails at
  /// one of them needs no attempt at a proof.
  std::array<double, 2> samples{};
  size_t hash = 0;
};

inline Op Expr::op() const { return node_->op; }
inline DType Expr::dtype() const { return node_->dtype; }
inline const Expr& Expr::arg(size_t i) const { return node_->args[i]; }
inline const Expr& Expr::extent() const { return node_->extent; }

// Leaves. Each call that makes a variable makes a new one, whatever its name.

Expr constant(DType dtype, double value);
Expr integer_constant(DType dtype, int64_t value);
Expr boolean(bool value);
/// The least and greatest values of a type: infinities, for floats.
Expr lowest(DType dtype);
Expr highest(DType dtype);
/// A non-negative size that is known when the model runs.
Expr dim(std::string name, int64_t estimate = 64);
/// An index that ranges over [0, extent).
Expr axis(Expr extent, std::string name = "i");
/// A variable about which nothing is known but its type.
Expr variable(DType dtype, std::string name);
Expr load(ArrayRef array, Index index);

/// Builds and simplifies any operation other than a leaf, a cast or a check.
Expr make(Op op, Exprs args);
/// `like`, with other arguments.
Expr remake(const Expr& like, Exprs args);
Expr cast(DType dtype, const Expr& x);
Expr bitcast(DType dtype, const Expr& x);
Expr checked(const Expr& condition, const Expr& value, std::string message, const Exprs& details = {});

inline Expr operator+(const Expr& a, const Expr& b) { return make(Op::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return make(Op::Sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return make(Op::Mul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return make(Op::Div, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return make(Op::Mod, {a, b}); }
inline Expr operator-(const Expr& a) { return make(Op::Neg, {a}); }
inline Expr operator<(const Expr& a, const Expr& b) { return make(Op::Lt, {a, b}); }
inline Expr operator<=(const Expr& a, const Expr& b) { return make(Op::Le, {a, b}); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr operator!(const Expr& a) { return make(Op::Not, {a}); }
inline Expr operator&(const Expr& a, const Expr& b) { return make(Op::And, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return make(Op::Or, {a, b}); }
inline Expr operator^(const Expr& a, const Expr& b) { return make(Op::Xor, {a, b}); }
inline Expr operator<<(const Expr& a, const Expr& b) { return make(Op::Shl, {a, b}); }
inline Expr operator>>(const Expr& a, const Expr& b) { return make(Op::Shr, {a, b}); }
inline Expr eq(const Expr& a, const Expr& b) { return make(Op::Eq, {a, b}); }
inline Expr ne(const Expr& a, const Expr& b) { return !eq(a, b); }
inline Expr is_nan(const Expr& x) { return ne(x, x); }
inline Expr minimum(const Expr& a, const Expr& b) { return make(Op::Min, {a, b}); }
inline Expr maximum(const Expr& a, const Expr& b) { return make(Op::Max, {a, b}); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) { return make(Op::Select, {condition, a, b}); }
/// a * b + c, rounded once where the target can. Nothing else is ever contracted, apart from sums of products.
inline Expr fma(const Expr& a, const Expr& b, const Expr& c) { return make(Op::Fma, {a, b, c}); }
inline Expr abs(const Expr& x) { return make(Op::Abs, {x}); }
inline Expr sqrt(const Expr& x) { return make(Op::Sqrt, {x}); }
inline Expr floor(const Expr& x) { return make(Op::Floor, {x}); }
inline Expr ceil(const Expr& x) { return make(Op::Ceil, {x}); }
inline Expr round(const Expr& x) { return make(Op::Round, {x}); }
inline Expr exp(const Expr& x) { return make(Op::Exp, {x}); }
inline Expr log(const Expr& x) { return make(Op::Log, {x}); }
inline Expr tanh(const Expr& x) { return make(Op::Tanh, {x}); }
inline Expr erf(const Expr& x) { return make(Op::Erf, {x}); }
inline Expr sin(const Expr& x) { return make(Op::Sin, {x}); }
inline Expr cos(const Expr& x) { return make(Op::Cos, {x}); }
inline Expr pow(const Expr& x, const Expr& y) { return make(Op::Pow, {x, y}); }
/// Turns an int64 from data into an index in [0, extent).
inline Expr clamp_index(const Expr& x, const Expr& extent) { return make(Op::Clamp, {x, extent}); }
inline Expr ceil_div(const Expr& a, const Expr& b) { return (a + b - 1) / b; }
inline Expr round_up(const Expr& a, const Expr& b) { return ceil_div(a, b) * b; }

/// Whether a condition is known to hold. False means "not known".
inline bool proven(const Expr& condition) { return condition.is(1); }

/// The lower-case name of an operation, as printed and stored.
std::string_view name_of(Op op);

}  // namespace tenfold

template <>
struct std::hash<tenfold::Expr> {
  size_t operator()(const tenfold::Expr& e) const noexcept { return e.defined() ? e->hash : 0; }
};
