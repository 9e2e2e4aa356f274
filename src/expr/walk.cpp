#include "expr/walk.h"

#include <algorithm>
#include <unordered_set>

#include "support/lists.h"

namespace tenfold {

Expr Rewriter::operator()(const Expr& e) {
  if (!e.defined()) return e;
  if (const auto known = results_.find(e); known != results_.end()) return known->second;
  Expr result = e->args.empty() ? e : remake(e, (*this)(e->args));
  if (rule_) result = rule_(result);
  return results_[e] = result;
}

Exprs Rewriter::operator()(const Exprs& list) {
  return mapped(list, [&](const Expr& e) { return (*this)(e); });
}

Substitution pair_up(const Exprs& from, const Exprs& to) {
  Substitution pairs;
  for (size_t i = 0; i < from.size(); ++i) pairs[from[i]] = to.at(i);
  return pairs;
}

Expr substitute(const Expr& e, Substitution replacements) { return Rewriter(std::move(replacements))(e); }

Exprs subexpressions(const Exprs& roots) {
  Exprs order;
  std::unordered_set<const ExprNode*> seen;
  const auto visit = [&](const auto& self, const Expr& e) -> void {
    if (!e.defined() || !seen.insert(e.get()).second) return;
    for (const Expr& arg : e->args) self(self, arg);
    order.push_back(e);
  };
  for (const Expr& root : roots) visit(visit, root);
  return order;
}

Exprs find_all(const Exprs& roots, Op op) {
  return filtered(subexpressions(roots), [&](const Expr& e) { return e.op() == op; });
}

bool uses(const Expr& e, const Expr& part) { return contains(subexpressions({e}), part); }

bool uses_any(const Expr& e, const Exprs& parts) {
  return std::ranges::any_of(subexpressions({e}), [&](const Expr& sub) { return contains(parts, sub); });
}

Exprs conjuncts(const Expr& condition) {
  if (condition.op() == Op::And) return condition->args;
  return proven(condition) ? Exprs{} : Exprs{condition};
}

}  // namespace tenfold
