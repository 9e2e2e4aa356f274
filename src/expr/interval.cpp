#include "expr/interval.h"

#include <algorithm>
#include <unordered_map>

#include "expr/intern.h"
#include "expr/walk.h"

namespace tenfold {
namespace {

class IntervalAnalysis {
 public:
  explicit IntervalAnalysis(const std::function<bool(const Expr&)>& runs) : runs_(runs) {}

  std::optional<Interval> of(const Expr& e) {
    if (const auto known = results_.find(e); known != results_.end()) return known->second;
    std::optional<Interval> result = e->is_index ? by_operation(e) : std::nullopt;
    if (!result && e->low > -index_limit && e->high < index_limit) result = Interval{e->low, e->high};
    return results_[e] = result;
  }

 private:
  bool is_fixed(const Expr& e) const { return !e->has_load && std::ranges::none_of(find_all({e}, Op::Var), runs_); }

  std::optional<Interval> below(const Expr& end) {
    const auto range = of(end);
    return range ? std::optional(Interval{0, range->high - 1}) : std::nullopt;
  }

  static std::optional<Interval> combine(Op op, const Interval& a, const Interval& b) {
    if (op == Op::Select) return Interval{minimum(a.low, b.low), maximum(a.high, b.high)};
    if (op == Op::Div) {
      if (b.low != b.high || b.low->low < 0) return std::nullopt;
    } else if (op == Op::Mul) {
      const auto scaled = [](const Interval& x, const Expr& by) -> std::optional<Interval> {
        if (by->low >= 0) return Interval{x.low * by, x.high * by};
        return by->high <= 0 ? std::optional(Interval{x.high * by, x.low * by}) : std::nullopt;
      };
      if (b.low == b.high) return scaled(a, b.low);
      if (a.low == a.high) return scaled(b, a.low);
      if (a.low->low < 0 || b.low->low < 0) return std::nullopt;
    }
    return Interval{make(op, {a.low, b.low}), make(op, {a.high, b.high})};
  }

  std::optional<Interval> by_operation(const Expr& e) {
    if (is_fixed(e)) return Interval{e, e};
    switch (e.op()) {
      case Op::Var: return e.extent().defined() ? below(e.extent()) : std::nullopt;
      case Op::Mod: return e.arg(1)->low >= 0 ? below(e.arg(1)) : std::nullopt;
      case Op::Clamp: return below(e.arg(1));
      case Op::Cast: return std::nullopt;
      default: break;
    }
    const size_t first = e.op() == Op::Select ? 1 : 0;
    std::optional<Interval> result = of(e.arg(first));
    for (size_t i = first + 1; i < e->args.size() && result; ++i) {
      const auto next = of(e.arg(i));
      result = next ? combine(e.op(), *result, *next) : std::nullopt;
    }
    return result;
  }

  const std::function<bool(const Expr&)>& runs_;
  std::unordered_map<Expr, std::optional<Interval>> results_;
};

}  // namespace

std::optional<Interval> interval_of(const Expr& index, const std::function<bool(const Expr&)>& runs) {
  return IntervalAnalysis(runs).of(index);
}

}  // namespace tenfold
