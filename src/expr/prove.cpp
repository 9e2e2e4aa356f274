// Proves a polynomial non-negative by replacing its atoms, the most derived first, with their worst-case bounds.
#include <algorithm>
#include <cmath>

#include "expr/polynomial.h"

namespace tenfold {
namespace {

class Prover {
 public:
  bool nonnegative(const Polynomial& p) {
    if (!p.is_small()) return false;
    const Bounds bounds = p.bounds();
    if (bounds.low >= 0) return true;
    if (bounds.high < 0 || fails_at_sample(p, 0) || fails_at_sample(p, 1) || --steps_left_ < 0) return false;

    const Expr atom = deepest_atom(p);
    if (atom->depth == 0) return false;
    const auto [scale, rest] = p.split(Term{1, {atom}});
    if (nonnegative(scale)) return holds_at_end(atom, scale, rest, false);
    if (nonnegative(-scale)) return holds_at_end(atom, scale, rest, true);
    return holds_at_end(atom, scale, rest, false) && holds_at_end(atom, scale, rest, true);
  }

 private:
  static bool fails_at_sample(const Polynomial& p, size_t point) {
    double sum = 0, magnitude = 0;
    for (const Term& term : p.terms()) {
      auto product = static_cast<double>(term.coefficient);
      for (const Expr& atom : term.factors) product *= atom->samples[point];
      sum += product;
      magnitude += std::abs(product);
    }
    return sum < 0 && magnitude < 0x1p53;  // Up to there, the arithmetic is exact.
  }

  /// The bounds of an axis are in terms of dimensions, so axes go first.
  static Expr deepest_atom(const Polynomial& p) {
    const auto rank = [](const Expr& atom) { return std::pair(atom->has_axis, atom->depth); };
    Expr deepest;
    for (const Term& term : p.terms()) {
      for (const Expr& atom : term.factors) {
        if (!deepest.defined() || rank(atom) > rank(deepest)) deepest = atom;
      }
    }
    return deepest;
  }

  /// An axis that exists has a positive extent, so a guard against a negative one tells nothing.
  static Expr without_floor_of_zero(const Expr& extent) {
    if (extent.op() != Op::Max) return extent;
    return extent.arg(1).is(0) ? extent.arg(0) : extent.arg(0).is(0) ? extent.arg(1) : extent;
  }

  /// Whether `scale * atom + rest` is non-negative when `atom` is as high, or else as low, as it can be.
  bool holds_at_end(const Expr& atom, const Polynomial& scale, const Polynomial& rest, bool high) {
    const auto at = [&](const Polynomial& value) { return nonnegative(scale * value + rest); };
    const auto at_arg = [&](size_t i) { return atom.arg(i)->is_index && at(atom.arg(i)); };
    const auto below = [&](const Expr& end) { return high && end->is_index && at(Polynomial(end) - 1); };
    const auto by_operation = [&] {
      switch (atom.op()) {
        case Op::Var: return below(without_floor_of_zero(atom.extent()));
        case Op::Mod:
          return atom.arg(1)->low >= 0 && (below(atom.arg(1)) || (high && atom.arg(0)->low >= 0 && at_arg(0)));
        case Op::Clamp: return below(atom.arg(1)) || (high && atom.arg(0)->low >= 0 && at_arg(0));
        case Op::Min: return high ? at_arg(0) || at_arg(1) : at_arg(0) && at_arg(1);
        case Op::Max: return high ? at_arg(0) && at_arg(1) : at_arg(0) || at_arg(1);
        case Op::Select: return at_arg(1) && at_arg(2);
        case Op::Div: {
          // For integers, p >= 0 exactly when b * p + b - 1 >= 0, and b * (a / b) lies in (a - b, a].
          if (atom.arg(1)->low < 0) return false;
          // The quotient of the last index is exact, which matters when it is multiplied by a dimension.
          const Expr& end = atom.arg(0).extent();
          if (high && end.defined() && end->is_index && !scale.is_constant() && at((end - 1) / atom.arg(1)))
            return true;
          const Polynomial a = atom.arg(0);
          const Polynomial b = atom.arg(1);
          return nonnegative(scale * (high ? a : a - b + 1) + b * rest + b - 1);
        }
        default: return false;
      }
    };
    const int64_t end = high ? atom->high : atom->low;
    return by_operation() || (end > -index_limit && end < index_limit && at(end));
  }

  int steps_left_ = 200;  // Real proofs take a dozen steps; the search is exponential.
};

}  // namespace

bool is_nonnegative(const Polynomial& p) { return Prover().nonnegative(p); }

}  // namespace tenfold
