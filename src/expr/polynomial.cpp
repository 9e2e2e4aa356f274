#include "expr/polynomial.h"

#include <algorithm>
#include <numeric>

namespace tenfold {
namespace {

/// Graded order: higher degrees come first, so the leading term of a product is the product of the leading terms.
bool term_precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, precedes);
}

Term term_of(const Expr& e) {
  if (e->low == e->high) return {e->low, {}};
  if (e.op() != Op::Mul) return {1, {e}};
  if (const auto coefficient = e->args.back().as_int()) return {*coefficient, {e->args.begin(), e->args.end() - 1}};
  return {1, e->args};
}

Expr combine(Op op, Exprs args) {
  return args.size() == 1 ? args[0] : intern({.op = op, .args = std::move(args), .is_index = true});
}

}  // namespace

std::optional<Term> Term::over(const Term& divisor) const {
  if (coefficient % divisor.coefficient != 0 || !std::ranges::includes(factors, divisor.factors, precedes)) return {};
  Term quotient{coefficient / divisor.coefficient, {}};
  std::ranges::set_difference(factors, divisor.factors, std::back_inserter(quotient.factors), precedes);
  return quotient;
}

Term Term::common_with(const Term& other) const {
  Term common{std::gcd(coefficient, other.coefficient), {}};
  std::ranges::set_intersection(factors, other.factors, std::back_inserter(common.factors), precedes);
  return common;
}

Polynomial::Polynomial(int64_t value) : Polynomial(Term{value, {}}) {}

Polynomial::Polynomial(Term term) {
  if (term.coefficient != 0) terms_.push_back(std::move(term));
}

Polynomial::Polynomial(const Expr& index) {
  if (index.op() != Op::Add) {
    *this = term_of(index);
    return;
  }
  terms_.reserve(index->args.size());
  for (const Expr& arg : index->args) terms_.push_back(term_of(arg));
}

int64_t Polynomial::constant() const {
  return !terms_.empty() && terms_.back().factors.empty() ? terms_.back().coefficient : 0;
}

Bounds Polynomial::bounds() const {
  Bounds sum{0, 0};
  for (const Term& term : terms_) {
    Bounds product{term.coefficient, term.coefficient};
    for (const Expr& factor : term.factors) product = product * Bounds::of(factor);
    sum = sum + product;
  }
  return sum;
}

Expr Polynomial::expr() const {
  if (is_constant()) return constant();
  Exprs sum;
  for (const Term& term : terms_) {
    Exprs product = term.factors;
    if (term.coefficient != 1 || product.empty()) product.emplace_back(term.coefficient);
    sum.push_back(combine(Op::Mul, std::move(product)));
  }
  return combine(Op::Add, std::move(sum));
}

Polynomial Polynomial::collect(std::vector<Term> terms, bool small) {
  Polynomial result;
  for (Term& term : terms) {
    if (!result.terms_.empty() && result.terms_.back().factors == term.factors) {
      int64_t& sum = result.terms_.back().coefficient;
      small &= !__builtin_add_overflow(sum, term.coefficient, &sum);
    } else {
      result.terms_.push_back(std::move(term));
    }
  }
  std::erase_if(result.terms_, [](const Term& term) { return term.coefficient == 0; });
  for (const Term& term : result.terms_) small &= term.coefficient > -index_limit && term.coefficient < index_limit;
  if (!small) result.terms_.clear();
  result.small_ = small;
  return result;
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  std::vector<Term> terms;
  terms.reserve(terms_.size() + other.terms_.size());
  std::ranges::merge(terms_, other.terms_, std::back_inserter(terms), term_precedes);
  return collect(std::move(terms), small_ && other.small_);
}

Polynomial Polynomial::operator-() const {
  Polynomial result = *this;
  for (Term& term : result.terms_) term.coefficient = -term.coefficient;
  return result;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  bool small = small_ && other.small_;
  std::vector<Term> terms;
  for (const Term& a : terms_) {
    for (const Term& b : other.terms_) {
      Term& product = terms.emplace_back();
      small &= !__builtin_mul_overflow(a.coefficient, b.coefficient, &product.coefficient);
      std::ranges::merge(a.factors, b.factors, std::back_inserter(product.factors), precedes);
    }
  }
  std::ranges::sort(terms, term_precedes);
  return collect(std::move(terms), small);
}

std::pair<Polynomial, Polynomial> Polynomial::split(const Term& divisor) const {
  Polynomial quotient;
  Polynomial rest;
  for (const Term& term : terms_) {
    if (auto part = term.over(divisor)) {
      quotient.terms_.push_back(std::move(*part));
    } else {
      rest.terms_.push_back(term);
    }
  }
  return {std::move(quotient), std::move(rest)};
}

}  // namespace tenfold
