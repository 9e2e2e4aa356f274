#include "expr/print.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// A shared subexpression with more operations than this gets a name.
constexpr int longest_repeated = 12;

/// From loosest to tightest. Bitwise operations are parenthesized inside each other, since few recall their order.
enum class Precedence { Any, Or, And, Comparison, Bitwise, Sum, Product, Prefix, Atom };

Precedence tighter(Precedence p) { return static_cast<Precedence>(static_cast<int>(p) + 1); }

struct Text {
  std::string text;
  Precedence precedence = Precedence::Atom;

  /// As an operand that must bind at least as tightly as `context`.
  std::string within(Precedence context) const { return precedence < context ? "(" + text + ")" : text; }
};

/// One term of a polynomial.
struct Term {
  bool negative = false;
  std::string magnitude;
};

Text constant_text(const Expr& e) {
  std::string text;
  if (e.dtype() == DType::Bool) {
    text = e->integer ? "true" : "false";
  } else if (!is_float(e.dtype())) {
    text = is_unsigned(e.dtype()) ? fmt::to_string(static_cast<uint64_t>(e->integer)) : fmt::to_string(e->integer);
  } else {
    text = e.dtype() == DType::Float64 ? fmt::to_string(e->real) : fmt::to_string(static_cast<float>(e->real));
    if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  }
  return {text, text.starts_with('-') ? Precedence::Prefix : Precedence::Atom};
}

class Printer {
 public:
  Printer(const Exprs& roots, const Naming& naming) : naming_(naming) {
    const Exprs all = subexpressions(roots);
    for (const Expr& root : roots) ++uses_[root];
    for (auto e = all.rbegin(); e != all.rend(); ++e) {
      if (uses_.contains(*e)) note_uses(*e);
    }
    for (const Expr& e : all) {
      if (uses_.contains(e) && !names_.contains(e)) define_if_repeated(e);
    }
  }

  Text text(const Expr& e) const {
    if (!e.defined()) return {"?"};
    const auto named = names_.find(e);
    return named != names_.end() ? Text{named->second} : spell(e);
  }

  std::string list(const Exprs& items) const {
    std::string result;
    for (const Expr& item : items) result += (result.empty() ? "" : ", ") + text(item).text;
    return result;
  }

  const std::string& definitions() const { return definitions_; }

 private:
  void note_uses(const Expr& e) {
    std::string name = naming_.expression ? naming_.expression(e) : "";
    if (name.empty() && e.op() == Op::Var) name = e->text.empty() ? "_" : e->text;
    if (name.empty()) {
      for (const Expr& arg : e->args) ++uses_[arg];
    } else {
      taken_.insert(name);
      names_[e] = std::move(name);
    }
    if (e.op() == Op::Load) taken_.insert(array_name(e));
  }

  void define_if_repeated(const Expr& e) {
    int length = 1;
    for (const Expr& arg : e->args) length += names_.contains(arg) ? 1 : lengths_[arg];
    lengths_[e] = length;
    if (uses_[e] == 1 || length <= longest_repeated) return;

    std::string name;
    do name = fmt::format("t{}", temporaries_++);
    while (taken_.contains(name));
    definitions_ += fmt::format("{}{} = {}", definitions_.empty() ? " where " : ", ", name, spell(e).text);
    names_[e] = std::move(name);
  }

  std::string array_name(const Expr& load) const {
    const std::string name = naming_.array ? naming_.array(load->array) : "";
    return name.empty() ? load->array->name : name;
  }

  Text infix(const Exprs& args, std::string_view symbol, Precedence precedence) const {
    const bool chains = precedence != Precedence::Comparison && precedence != Precedence::Bitwise;
    std::string result = text(args[0]).within(chains ? precedence : tighter(precedence));
    for (size_t i = 1; i < args.size(); ++i) {
      result += fmt::format(" {} {}", symbol, text(args[i]).within(tighter(precedence)));
    }
    return {result, precedence};
  }

  Text prefix(std::string_view symbol, const Expr& operand) const {
    return {fmt::format("{}{}", symbol, text(operand).within(Precedence::Atom)), Precedence::Prefix};
  }

  Term signed_term(const Expr& term) const {
    const Exprs factors = term.op() == Op::Mul && !names_.contains(term) ? term->args : Exprs{term};
    Term result;
    for (const Expr& factor : factors) {
      const int64_t coefficient = factor.as_int().value_or(0);
      result.negative ^= coefficient < 0;
      if (coefficient == -1 && factor != term) continue;
      if (!result.magnitude.empty()) result.magnitude += " * ";
      // A quotient keeps its parentheses as a factor, where neither a minus sign nor a reader should take it apart.
      result.magnitude += coefficient < 0
                              ? fmt::to_string(-static_cast<uint64_t>(coefficient))
                              : text(factor).within(factor == term ? Precedence::Product : Precedence::Prefix);
    }
    return result;
  }

  /// Leads with a positive term if there is one: "n - i - 1".
  Text polynomial(const Exprs& terms) const {
    auto parts = mapped(terms, [&](const Expr& term) { return signed_term(term); });
    const auto positive = std::ranges::find(parts, false, &Term::negative);
    if (positive != parts.end()) std::rotate(parts.begin(), positive, positive + 1);
    std::string result;
    for (const auto& [negative, magnitude] : parts) {
      result += result.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
      result += magnitude;
    }
    return {result, terms.size() > 1 ? Precedence::Sum : Precedence::Product};
  }

  Text spell(const Expr& e) const {
    const Exprs& args = e->args;
    const bool logical = e.dtype() == DType::Bool;
    switch (e.op()) {
      case Op::Const: return constant_text(e);
      case Op::Load: return {fmt::format("{}[{}]", array_name(e), list(args))};
      case Op::Cast: return {fmt::format("{}({})", e.dtype(), list(args))};
      case Op::Bitcast: return {fmt::format("bitcast<{}>({})", e.dtype(), list(args))};
      case Op::Add: return e->is_index ? polynomial(args) : infix(args, "+", Precedence::Sum);
      case Op::Mul: return e->is_index ? polynomial({e}) : infix(args, "*", Precedence::Product);
      case Op::Sub: return infix(args, "-", Precedence::Sum);
      case Op::Div: return infix(args, "/", Precedence::Product);
      case Op::Mod: return infix(args, "%", Precedence::Product);
      case Op::Neg: return prefix("-", args[0]);
      case Op::Eq: return infix(args, "==", Precedence::Comparison);
      case Op::Lt: return infix(args, "<", Precedence::Comparison);
      case Op::Le: return infix(args, "<=", Precedence::Comparison);
      case Op::And: return logical ? infix(args, "&&", Precedence::And) : infix(args, "&", Precedence::Bitwise);
      case Op::Or: return logical ? infix(args, "||", Precedence::Or) : infix(args, "|", Precedence::Bitwise);
      case Op::Xor: return infix(args, "^", Precedence::Bitwise);
      case Op::Shl: return infix(args, "<<", Precedence::Bitwise);
      case Op::Shr: return infix(args, ">>", Precedence::Bitwise);
      case Op::Not:
        if (args[0].op() == Op::Eq && !names_.contains(args[0]))
          return infix(args[0]->args, "!=", Precedence::Comparison);
        return prefix(logical ? "!" : "~", args[0]);
      case Op::Check: return {fmt::format("check({})", list({args[0], args[1]}))};
      default: return {fmt::format("{}({})", name_of(e.op()), list(args))};
    }
  }

  const Naming& naming_;
  std::unordered_map<Expr, int> uses_, lengths_;
  std::unordered_map<Expr, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::string definitions_;
  int temporaries_ = 0;
};

}  // namespace

std::string to_string(const Expr& e, const Naming& naming) {
  const Printer printer(e.defined() ? Exprs{e} : Exprs{}, naming);
  return printer.text(e).text + printer.definitions();
}

std::string to_string(const Exprs& list, const Naming& naming) {
  const Printer printer(filtered(list, std::mem_fn(&Expr::defined)), naming);
  return fmt::format("[{}]{}", printer.list(list), printer.definitions());
}

}  // namespace tenfold
