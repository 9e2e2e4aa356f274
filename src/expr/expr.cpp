// Making expressions: leaves, type checks and constant folding.
#include "expr/expr.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "expr/intern.h"
#include "expr/print.h"
#include "expr/scalar.h"
#include "expr/simplify.h"
#include "runtime/float_mode.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {
namespace {

struct OpInfo {
  std::string_view name;
  int arity;               ///< Negative for "at least this many".
  std::string_view kinds;  ///< Of the operands, as in `DTypeInfo`.
};

// In the order of `Op`.
constexpr OpInfo op_table[] = {
    {"const", 0, ""},   {"var", 0, ""},     {"load", 0, ""},   {"cast", 0, ""},        {"bitcast", 0, ""},
    {"add", -2, "iuf"}, {"mul", -2, "iuf"}, {"sub", 2, "iuf"}, {"neg", 1, "iuf"},      {"abs", 1, "iuf"},
    {"fma", 3, "f"},    {"div", 2, "iuf"},  {"mod", 2, "iu"},  {"min", 2, "biuf"},     {"max", 2, "biuf"},
    {"eq", 2, "biuf"},  {"lt", 2, "biuf"},  {"le", 2, "biuf"}, {"not", 1, "biu"},      {"and", -2, "biu"},
    {"or", 2, "biu"},   {"xor", 2, "biu"},  {"shl", 2, "iu"},  {"shr", 2, "iu"},       {"select", 3, "biufs"},
    {"sqrt", 1, "f"},   {"floor", 1, "f"},  {"ceil", 1, "f"},  {"round", 1, "f"},      {"exp", 1, "f"},
    {"log", 1, "f"},    {"tanh", 1, "f"},   {"erf", 1, "f"},   {"sin", 1, "f"},        {"cos", 1, "f"},
    {"pow", 2, "f"},    {"clamp", 2, "i"},  {"check", 0, ""},  {"masked", 2, "biufs"},
};
static_assert(std::size(op_table) == static_cast<size_t>(Op::Masked) + 1);

/// Walks recurse, so this keeps them within the stack. Formulas in use are a few dozen deep.
constexpr int max_depth = 2000;

bool is_constant(const Expr& e) { return e.op() == Op::Const; }

/// An integer that can have only one value, such as an axis of extent 1, is that constant.
Expr pinned(const Expr& e) {
  if (!e.defined()) fail("an operand is undefined");
  if (e->depth >= max_depth) fail<Unsupported>("an expression is nested more than {} deep", max_depth);
  return e->low == e->high && !is_constant(e) && !e->has_check ? integer_constant(e.dtype(), e->low) : e;
}

/// Gives constants the type of the other operands. Among constants alone, a float wins, and a literal's type loses.
DType unify(Op op, std::span<Expr> operands) {
  const auto strength = [](const Expr& e) {
    const bool literal = e.dtype() == DType::Int64 || e.dtype() == DType::Float64;
    return is_constant(e) ? (is_float(e.dtype()) ? 2 : 0) + (literal ? 0 : 1) : 4;
  };
  const DType dtype = std::ranges::max(operands, {}, strength).dtype();
  for (Expr& operand : operands) {
    if (operand.dtype() == dtype) continue;
    if (!is_constant(operand) || (is_float(operand.dtype()) && !is_float(dtype))) {
      fail("cannot {} {} and {}: convert one to the other's type", name_of(op), dtype, operand.dtype());
    }
    operand = cast(dtype, operand);
  }
  return dtype;
}

Expr build(Op op, DType dtype, Exprs args) {
  const runtime::DefaultFloatMode float_mode;
  if (op == Op::Masked || !std::ranges::all_of(args, is_constant)) return pinned(simplify(op, dtype, std::move(args)));
  return constant(evaluate(op, dtype, mapped(args, scalar_of)));
}

Expr new_variable(ExprNode node) {
  node.op = Op::Var;
  node.integer = static_cast<int64_t>(Array::next_serial());
  return intern(std::move(node));
}

}  // namespace

Expr::Expr(int value) : Expr(int64_t{value}) {}
Expr::Expr(int64_t value) : Expr(intern({.integer = value})) {}
Expr::Expr(float value) : Expr(constant(DType::Float32, value)) {}
Expr::Expr(double value) : Expr(constant(DType::Float64, value)) {}

std::optional<int64_t> Expr::as_int() const {
  return is_constant(*this) && !is_float(dtype()) ? std::optional(node_->integer) : std::nullopt;
}

Expr constant(const Scalar& value) {
  if (is_float(value.dtype)) return intern({.dtype = value.dtype, .real = value.real});
  return intern({.dtype = value.dtype, .integer = value.integer});
}

Scalar scalar_of(const Expr& constant) { return {constant.dtype(), constant->integer, constant->real}; }
Expr constant(DType dtype, double value) { return cast(dtype, constant(Scalar{DType::Float64, 0, value})); }
Expr integer_constant(DType dtype, int64_t value) { return cast(dtype, Expr(value)); }
Expr boolean(bool value) { return intern({.dtype = DType::Bool, .integer = value ? 1 : 0}); }

Expr lowest(DType dtype) {
  return dtype == DType::Bool ? boolean(false) : constant(dtype, -std::numeric_limits<double>::infinity());
}

Expr highest(DType dtype) { return constant(dtype, std::numeric_limits<double>::infinity()); }

Expr dim(std::string name, int64_t estimate) {
  return new_variable({.text = std::move(name), .estimate = std::max<int64_t>(estimate, 1)});
}

Expr axis(Expr extent, std::string name) {
  if (!is_integer(extent.dtype())) fail("an extent must be an integer, but {} is {}", extent, extent.dtype());
  return new_variable({.text = std::move(name), .extent = pinned(cast(DType::Int64, extent))});
}

Expr variable(DType dtype, std::string name) { return new_variable({.dtype = dtype, .text = std::move(name)}); }

Expr load(ArrayRef array, Index index) {
  if (index.size() != array->shape.size()) {
    fail("'{}' has the shape {}, but is read with {} indices", array->name, to_string(array->shape), index.size());
  }
  for (Expr& i : index) {
    if (!is_integer(i.dtype())) fail("an index into '{}' must be an integer, not {}", array->name, i.dtype());
    i = pinned(cast(DType::Int64, i));
  }
  return intern({.op = Op::Load, .dtype = array->dtype, .args = std::move(index), .array = std::move(array)});
}

Expr make(Op op, Exprs args) {
  const OpInfo& about = op_table[static_cast<size_t>(op)];
  const int count = static_cast<int>(args.size());
  if (about.arity == 0 || (about.arity < 0 ? count < -about.arity : count != about.arity)) {
    fail("cannot make '{}' of {} operands", about.name, count);
  }
  const bool conditional = op == Op::Select || op == Op::Masked;
  for (const Expr& arg : args) pinned(arg);
  const DType operand = unify(op, std::span(args).subspan(conditional ? 1 : 0));
  if (conditional && args[0].dtype() != DType::Bool) fail("a condition must be bool, not {}", args[0].dtype());
  if (!contains(about.kinds, info(operand).kind) || (op == Op::Clamp && operand != DType::Int64)) {
    fail("'{}' is not defined for {}", about.name, operand);
  }
  for (Expr& arg : args) arg = pinned(arg);
  const bool takes_many =
      op == Op::And ? operand == DType::Bool : std::ranges::all_of(args, [](const Expr& e) { return e->is_index; });
  if (count > 2 && about.arity < 0 && (!takes_many || std::ranges::all_of(args, is_constant)))
    return fold_pairs(op, args);
  return build(op, op == Op::Eq || op == Op::Lt || op == Op::Le ? DType::Bool : operand, std::move(args));
}

Expr remake(const Expr& like, Exprs args) {
  if (args == like->args) return like;
  switch (like.op()) {
    case Op::Load: return load(like->array, std::move(args));
    case Op::Cast: return cast(like.dtype(), args[0]);
    case Op::Bitcast: return bitcast(like.dtype(), args[0]);
    case Op::Check: return checked(args[0], args[1], like->text, {args.begin() + 2, args.end()});
    default: return make(like.op(), std::move(args));
  }
}

Expr cast(DType dtype, const Expr& x) {
  if (x.dtype() == dtype) return x;
  // Zero is let through, since operators fill with it.
  const bool is_zero = is_constant(x) && x->integer == 0 && x->real == 0;
  if (is_storage(x.dtype()) || (is_storage(dtype) && !is_zero)) {
    fail("cannot convert {} to {} within a formula: convert the tensor with astype", x.dtype(), dtype);
  }
  return build(Op::Cast, dtype, {pinned(x)});
}

Expr bitcast(DType dtype, const Expr& x) {
  if (x.dtype() == dtype) return x;
  if (size_of(dtype) != size_of(x.dtype()) || dtype == DType::Bool || x.dtype() == DType::Bool) {
    fail("cannot reinterpret {} as {}", x.dtype(), dtype);
  }
  return build(Op::Bitcast, dtype, {pinned(x)});
}

Expr checked(const Expr& condition, const Expr& value, std::string message, const Exprs& details) {
  if (condition.dtype() != DType::Bool) fail("a condition must be bool, not {}", condition.dtype());
  if (proven(condition)) return value;
  Exprs args = {condition, pinned(value)};
  for (const Expr& detail : details) args.push_back(pinned(cast(DType::Int64, detail)));
  return intern({.op = Op::Check, .dtype = value.dtype(), .args = std::move(args), .text = std::move(message)});
}

std::string_view name_of(Op op) { return op_table[static_cast<size_t>(op)].name; }

}  // namespace tenfold
