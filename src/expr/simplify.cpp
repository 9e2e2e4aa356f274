#include "expr/simplify.h"

#include <algorithm>

#include "expr/index_rules.h"
#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold {
namespace {

// Each group of rules gives an undefined expression when none of them applies.

Expr index_rule(Op op, const Exprs& args) {
  const auto canonical = [](const Polynomial& p) { return p.is_small() ? index_rules::recombine(p).expr() : Expr(); };
  switch (op) {
    case Op::Add:
    case Op::Mul: {
      Polynomial result = args[0];
      for (size_t i = 1; i < args.size(); ++i) result = op == Op::Add ? result + args[i] : result * args[i];
      return canonical(result);
    }
    case Op::Sub: return canonical(Polynomial(args[0]) - args[1]);
    case Op::Neg: return canonical(-Polynomial(args[0]));
    case Op::Abs: return maximum(args[0], -args[0]);
    case Op::Div: return index_rules::divide(args[0], args[1]);
    case Op::Mod: return index_rules::modulo(args[0], args[1]);
    case Op::Lt: return index_rules::less(args[0], args[1]);
    case Op::Le: return args[0] < args[1] + 1;
    case Op::Eq: return index_rules::equal(args[0], args[1]);
    case Op::Min:
    case Op::Max: {
      const Polynomial difference = Polynomial(args[0]) - args[1];
      if (is_nonnegative(difference)) return args[op == Op::Min ? 1 : 0];
      if (is_nonnegative(-difference)) return args[op == Op::Min ? 0 : 1];
      const auto [first, second] = std::minmax(args[0], args[1], precedes);
      if (second.op() == op && first.op() == Op::Const && second.arg(1).op() == Op::Const) {
        return make(op, {second.arg(0), make(op, {first, second.arg(1)})});
      }
      return intern(op, DType::Int64, {second, first});
    }
    case Op::Clamp: return proven(args[0] >= 0) && proven(args[0] < args[1]) ? args[0] : Expr();
    default: return {};
  }
}

/// Holds for integers of any type, wrapping or not.
Expr integer_rule(Op op, DType dtype, const Exprs& args) {
  if (args.size() != 2) return {};
  const Expr &a = args[0], &b = args[1];
  const bool ordered = a.dtype() != DType::UInt64;
  const bool a_at_most_b = a == b || (ordered && a->high <= b->low);
  const bool b_at_most_a = a == b || (ordered && b->high <= a->low);
  const bool a_below_b = ordered && a->high < b->low;
  const bool b_below_a = ordered && b->high < a->low;
  switch (op) {
    case Op::Add:
    case Op::Or:
    case Op::Xor: return a.is(0) ? b : b.is(0) ? a : Expr();
    case Op::Sub:
    case Op::Shl:
    case Op::Shr: return b.is(0) ? a : Expr();
    case Op::Mul: return a.is(1) || b.is(0) ? b : b.is(1) || a.is(0) ? a : Expr();
    case Op::Div: return b.is(1) ? a : b.is(0) ? b : Expr();
    case Op::Mod: return b.is(1) || b.is(0) ? integer_constant(dtype, 0) : Expr();
    case Op::Min: return a_at_most_b ? a : b_at_most_a ? b : Expr();
    case Op::Max: return a_at_most_b ? b : b_at_most_a ? a : Expr();
    case Op::Lt: return a_below_b ? boolean(true) : b_at_most_a ? boolean(false) : Expr();
    case Op::Le: return a_at_most_b ? boolean(true) : b_below_a ? boolean(false) : Expr();
    case Op::Eq: return a == b ? boolean(true) : a_below_b || b_below_a ? boolean(false) : Expr();
    default: return {};
  }
}

Expr conjunction(const Exprs& args) {
  Exprs parts;
  for (const Expr& arg : args) {
    if (arg.is(0)) return arg;
    for (const Expr& part : conjuncts(arg)) add_unique(parts, part);
  }
  std::ranges::sort(parts, precedes);
  return parts.size() == 1 ? parts[0] : intern(Op::And, DType::Bool, parts);
}

Expr logic_rule(Op op, const Exprs& args) {
  const Expr& a = args[0];
  switch (op) {
    case Op::And: return conjunction(args);
    case Op::Or: return a.is(1) || args[1].is(0) || a == args[1] ? a : a.is(0) || args[1].is(1) ? args[1] : Expr();
    case Op::Not:
      if (a.op() == Op::Lt && a.arg(0)->is_index && a.arg(1)->is_index) return a.arg(1) <= a.arg(0);
      return a.op() == Op::Not ? a.arg(0) : Expr();
    default: return {};
  }
}

/// Only what is exact for every value, NaN and signed zeros included.
Expr float_rule(Op op, const Exprs& args) {
  const auto is_one = [&](size_t i) { return args[i].op() == Op::Const && args[i]->real == 1; };
  if ((op == Op::Mul || op == Op::Div) && is_one(1)) return args[0];
  if (op == Op::Mul && is_one(0)) return args[1];
  return {};
}

Expr structural_rule(Op op, DType dtype, const Exprs& args) {
  const Expr& a = args[0];
  switch (op) {
    case Op::Select:
      if (a.op() == Op::Const || args[1] == args[2]) return args[a.is(0) ? 2 : 1];
      if (dtype == DType::Bool && args[1].is(1) && args[2].is(0)) return a;
      return a.op() == Op::Not ? select(a.arg(0), args[2], args[1]) : Expr();
    case Op::Masked: return a.is(1) || args[1].op() == Op::Const ? args[1] : a.is(0) ? constant(dtype, 0) : Expr();
    case Op::Bitcast: return a.op() == Op::Bitcast ? bitcast(dtype, a.arg(0)) : Expr();
    case Op::Cast: {
      if (a.op() != Op::Cast) return {};
      const Expr& inner = a.arg(0);
      const bool integers = is_signed_integer(inner.dtype()) && is_signed_integer(a.dtype());
      const bool lossless =
          inner.dtype() == DType::Bool || (integers && a->low == inner->low && a->high == inner->high);
      return lossless ? cast(dtype, inner) : Expr();
    }
    default: return {};
  }
}

}  // namespace

Expr fold_pairs(Op op, const Exprs& args) {
  Expr result = args[0];
  for (const Expr& next : std::span(args).subspan(1)) result = make(op, {result, next});
  return result;
}

Expr simplify(Op op, DType dtype, Exprs args) {
  const DType operand = args.back().dtype();
  Expr result = structural_rule(op, dtype, args);
  if (!result.defined() && is_integer(operand)) result = integer_rule(op, dtype, args);
  if (!result.defined() && std::ranges::all_of(args, [](const Expr& e) { return e->is_index; })) {
    result = index_rule(op, args);
  }
  if (!result.defined() && operand == DType::Bool) result = logic_rule(op, args);
  if (!result.defined() && is_float(operand)) result = float_rule(op, args);
  if (!result.defined() && args.size() > 2 && (op == Op::Add || op == Op::Mul)) result = fold_pairs(op, args);
  return result.defined() ? result : intern(op, dtype, std::move(args));
}

}  // namespace tenfold
