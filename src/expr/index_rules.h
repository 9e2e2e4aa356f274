// The algebra of indices. Each function takes indices, and gives the simplest equal expression that it finds.
#pragma once

#include "expr/polynomial.h"

namespace tenfold::index_rules {

/// Joins `(a / b) * b + a % b` into `a`, wherever it occurs.
Polynomial recombine(Polynomial sum);
Expr divide(const Expr& a, const Expr& b);
Expr modulo(const Expr& a, const Expr& b);
Expr less(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);

}  // namespace tenfold::index_rules
