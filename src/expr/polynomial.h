// The canonical form of an index: a sum of integer multiples of products of atoms. An atom is any other index, such
// as a variable or a floor division.
#pragma once

#include "expr/expr.h"
#include "expr/intern.h"

namespace tenfold {

struct Term {
  int64_t coefficient = 1;
  Exprs factors;  ///< In canonical order; none in the constant term.

  bool operator==(const Term&) const = default;
  /// The exact quotient, if there is one.
  std::optional<Term> over(const Term& divisor) const;
  /// The greatest term that divides both.
  Term common_with(const Term& other) const;
};

class Polynomial {
 public:
  Polynomial() = default;
  Polynomial(int64_t value);
  Polynomial(Term term);
  /// Of an index.
  Polynomial(const Expr& index);

  /// Non-zero and in canonical order, with the constant last.
  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const;
  bool is_constant() const { return terms_.empty() || terms_[0].factors.empty(); }
  /// False once a coefficient is so large that the value may wrap.
  bool is_small() const { return small_; }
  Bounds bounds() const;
  Expr expr() const;

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const { return *this + -other; }
  Polynomial operator-() const;
  Polynomial operator*(const Polynomial& other) const;

  /// The polynomial as `quotient * divisor + rest`, where `divisor` divides no term of `rest`.
  std::pair<Polynomial, Polynomial> split(const Term& divisor) const;

 private:
  static Polynomial collect(std::vector<Term> terms, bool small);

  std::vector<Term> terms_;
  bool small_ = true;
};

/// Whether the polynomial is known never to be negative, given the ranges of its axes.
bool is_nonnegative(const Polynomial& p);

}  // namespace tenfold
