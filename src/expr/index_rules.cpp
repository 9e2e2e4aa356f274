#include "expr/index_rules.h"

#include <algorithm>
#include <numeric>

#include "support/lists.h"

namespace tenfold::index_rules {
namespace {

bool lies_below(const Polynomial& p, const Polynomial& end) { return is_nonnegative(p) && is_nonnegative(end - p - 1); }

/// `a` as `quotient * b + rest`, with as much as possible in the quotient.
std::pair<Polynomial, Polynomial> take_multiples(const Polynomial& a, const Polynomial& b) {
  if (b.terms().size() == 1) {
    auto [quotient, rest] = a.split(b.terms()[0]);
    if (!b.is_constant()) return {quotient, rest};
    const int64_t whole = rest.constant() / b.constant() - (rest.constant() < 0 ? 1 : 0);
    return {quotient + whole, rest - b * whole};
  }
  Polynomial quotient;
  Polynomial rest = a;
  for (const Term& term : a.terms()) {
    const auto part = contains(rest.terms(), term) ? term.over(b.terms()[0]) : std::nullopt;
    if (!part) continue;
    const Polynomial reduced = rest - b * *part;
    if (!reduced.is_small() || reduced.terms().size() >= rest.terms().size() + 1) continue;
    quotient = quotient + *part;
    rest = reduced;
  }
  const bool simpler = rest.terms().size() < a.terms().size();
  return simpler ? std::pair(quotient, rest) : std::pair(Polynomial(), a);
}

/// `a` as `unit * units + small` and `b` as `unit * divisor`, where `small` is in [0, unit) and so can't carry.
struct CommonUnit {
  Polynomial unit, units, small, divisor;
};

std::optional<CommonUnit> find_common_unit(const Polynomial& a, const Polynomial& b) {
  Term content = b.terms()[0];
  for (const Term& term : b.terms()) content = content.common_with(term);
  for (const Term& term : a.terms()) {
    const Term unit = content.common_with(term);
    if (unit == Term{} || Polynomial(unit).bounds().low < 0) continue;
    const auto [units, small] = take_multiples(a, unit);
    if (lies_below(small, unit)) return CommonUnit{unit, units, small, b.split(unit).first};
  }
  return std::nullopt;
}

/// `a / b`, if it has no remainder.
std::optional<Expr> exact_quotient(const Expr& a, const Expr& b) {
  const auto [quotient, rest] = take_multiples(a, b);
  return rest.terms().empty() ? std::optional(quotient.expr()) : std::nullopt;
}

bool has_positive_divisor(const Expr& e, Op op) { return e.op() == op && e.arg(1)->low >= 0; }

/// The comparison of `difference` with zero, with positive terms on the left and negative ones on the right.
Expr comparison(Op op, const Polynomial& difference) {
  Polynomial left;
  Polynomial right;
  for (const Term& term : difference.terms()) {
    if (term.coefficient > 0) left = left + term;
    if (term.coefficient < 0) right = right - term;
  }
  return intern(op, DType::Bool, {left.expr(), right.expr()});
}

}  // namespace

Polynomial recombine(Polynomial sum) {
  for (const Term& term : sum.terms()) {
    for (const Expr& atom : term.factors) {
      if (!has_positive_divisor(atom, Op::Mod)) continue;
      const Expr &a = atom.arg(0), &b = atom.arg(1);
      const Polynomial scale = term.over(Term{1, {atom}}).value_or(Term{});
      // The digit above `a % b` is `a / b`, or a part of it that is the next digit of `a`.
      const Expr quotient = a / b;
      if (!quotient->is_index) continue;
      const Polynomial above = scale * b * quotient;
      const auto present = [&](const Term& t) { return t.factors.empty() || contains(sum.terms(), t); };
      if (above.is_constant() || !std::ranges::all_of(above.terms(), present)) continue;
      const Polynomial joined = sum - term - above + scale * a;
      if (joined.is_small()) return recombine(joined);
    }
  }
  return sum;
}

Expr divide(const Expr& a, const Expr& b) {
  if (b->low < 0) return intern(Op::Div, DType::Int64, {a, b});
  if (lies_below(a, b)) return 0;
  const auto [quotient, rest] = take_multiples(a, b);
  if (!quotient.terms().empty()) return quotient.expr() + rest.expr() / b;
  if (const auto common = find_common_unit(a, b)) return common->units.expr() / common->divisor.expr();
  if (has_positive_divisor(a, Op::Div)) return a.arg(0) / (a.arg(1) * b);
  // The sizes after a chain of strided layers stay one division.
  if (a.op() == Op::Add && a->args.size() == 2 && a.arg(0).op() == Op::Div && a.arg(1).as_int() && b.as_int()) {
    const Expr& inner = a.arg(0).arg(1);
    if (inner.as_int() > 0 && (inner * b)->is_index) return (a.arg(0).arg(0) + a.arg(1) * inner) / (inner * b);
  }
  if (has_positive_divisor(a, Op::Mod)) {
    if (const auto digits = exact_quotient(a.arg(1), b)) return a.arg(0) / b % *digits;
  }
  return intern(Op::Div, DType::Int64, {a, b});
}

Expr modulo(const Expr& a, const Expr& b) {
  if (b->low < 0) return intern(Op::Mod, DType::Int64, {a, b});
  if (lies_below(a, b)) return a;
  const auto [quotient, rest] = take_multiples(a, b);
  if (!quotient.terms().empty()) return rest.expr() % b;
  if (const auto common = find_common_unit(a, b)) {
    return common->units.expr() % common->divisor.expr() * common->unit.expr() + common->small.expr();
  }
  if (has_positive_divisor(a, Op::Mod) && exact_quotient(a.arg(1), b)) return a.arg(0) % b;
  return intern(Op::Mod, DType::Int64, {a, b});
}

Expr less(const Expr& a, const Expr& b) {
  const Polynomial difference = Polynomial(a) - b;
  if (!difference.is_small()) return intern(Op::Lt, DType::Bool, {a, b});
  if (is_nonnegative(-difference - 1)) return boolean(true);
  if (is_nonnegative(difference)) return boolean(false);

  // Terms that can't carry into the others, such as the lanes of an aligned vector, don't matter.
  if (const int64_t bound = difference.constant(); bound != 0) {
    for (const int64_t sign : {1, -1}) {
      const Polynomial p = sign > 0 ? difference : -difference - 1;  // Negative exactly when `difference` is not.
      const auto common = find_common_unit(p, std::max<int64_t>(std::abs(p.constant()), 1));
      if (common && !common->small.is_constant())
        return sign > 0 ? common->units.expr() < 0 : common->units.expr() >= 0;
    }
  }

  // g * p + c < 0 exactly when p + floor(c / g) < 0.
  int64_t common = 0;
  for (const Term& term : difference.terms())
    common = term.factors.empty() ? common : std::gcd(common, term.coefficient);
  return comparison(Op::Lt, take_multiples(difference, common).first);
}

Expr equal(const Expr& a, const Expr& b) {
  const Polynomial difference = Polynomial(a) - b;
  if (!difference.is_small()) return intern(Op::Eq, DType::Bool, {a, b});
  if (is_nonnegative(difference - 1) || is_nonnegative(-difference - 1)) return boolean(false);
  if (is_nonnegative(difference) && is_nonnegative(-difference)) return boolean(true);

  // A side of a minimum or maximum that can't be the other operand drops out.
  for (const auto& [extreme, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (extreme.op() != Op::Min && extreme.op() != Op::Max) continue;
    for (const int side : {0, 1}) {
      const Expr beyond = extreme.op() == Op::Min ? other < extreme.arg(side) : extreme.arg(side) < other;
      if (proven(beyond)) return eq(extreme.arg(1 - side), other);
    }
  }
  return comparison(Op::Eq, difference.terms()[0].coefficient > 0 ? difference : -difference);
}

}  // namespace tenfold::index_rules
