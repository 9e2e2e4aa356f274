// Walks over expressions. Each visits a shared subexpression once.
#pragma once

#include <functional>
#include <unordered_map>

#include "expr/expr.h"

namespace tenfold {

using Substitution = std::unordered_map<Expr, Expr>;

/// Rebuilds expressions from the leaves up, remembering its results between calls.
class Rewriter {
 public:
  /// `rule` sees each subexpression after its arguments were rewritten, and returns it or its replacement.
  using Rule = std::function<Expr(const Expr&)>;

  explicit Rewriter(Rule rule) : rule_(std::move(rule)) {}
  /// Replaces whole subexpressions, and doesn't look into the replacements.
  explicit Rewriter(Substitution replacements, Rule rule = {})
      : rule_(std::move(rule)), results_(std::move(replacements)) {}

  /// An undefined expression stays undefined.
  Expr operator()(const Expr& e);
  Exprs operator()(const Exprs& list);
  void replace(const Expr& from, const Expr& to) { results_[from] = to; }

 private:
  Rule rule_;
  Substitution results_;
};

Substitution pair_up(const Exprs& from, const Exprs& to);
Expr substitute(const Expr& e, Substitution replacements);

/// The distinct subexpressions, each after its arguments. The extents of axes are not entered.
Exprs subexpressions(const Exprs& roots);
/// Those subexpressions that have the operation `op`.
Exprs find_all(const Exprs& roots, Op op);
bool uses(const Expr& e, const Expr& part);
bool uses_any(const Expr& e, const Exprs& parts);

/// The conditions whose conjunction is `condition`.
Exprs conjuncts(const Expr& condition);

}  // namespace tenfold
