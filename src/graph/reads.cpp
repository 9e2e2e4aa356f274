#include "graph/reads.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "expr/index.h"
#include "expr/interval.h"
#include "expr/magnitude.h"
#include "expr/print.h"
#include "expr/walk.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold {
namespace {

thread_local bool is_trusted = false;

/// The search for a read that is out of bounds tries both ends of each axis, and so doubles with each.
constexpr size_t most_corner_axes = 10;

bool compares_indices(const Expr& e, Op op) { return e.op() == op && e.arg(0)->is_index && e.arg(1)->is_index; }

/// Simple conditions that hold wherever `condition` does.
Exprs consequences(const Expr& condition) {
  Exprs facts;
  for (const Expr& part : conjuncts(condition)) {
    facts.push_back(part);
    if (compares_indices(part, Op::Eq)) facts = joined(facts, {part.arg(0) <= part.arg(1), part.arg(0) >= part.arg(1)});
    if (part.op() != Op::Not) continue;
    const Expr& denied = part.arg(0);
    if (denied.op() == Op::Or) facts = joined(facts, consequences((!denied.arg(0)) & (!denied.arg(1))));
    if (!compares_indices(denied, Op::Eq)) continue;
    if (proven(denied.arg(0) <= denied.arg(1))) facts.push_back(denied.arg(0) < denied.arg(1));
    if (proven(denied.arg(0) >= denied.arg(1))) facts.push_back(denied.arg(0) > denied.arg(1));
  }
  return facts;
}

bool follows(const Expr& condition, const Exprs& facts) {
  return std::ranges::all_of(conjuncts(condition), [&](const Expr& part) {
    return std::ranges::any_of(facts, [&](const Expr& fact) {
      return fact == part || (compares_indices(fact, Op::Lt) && compares_indices(part, Op::Lt) &&
                              proven(part.arg(1) - part.arg(0) >= fact.arg(1) - fact.arg(0)));
    });
  });
}

/// Proofs take a remainder or a clamp to be below its limit, and a quotient to be exact but for that remainder. These
/// are the limits that may not be positive, and so make that untrue.
Exprs doubtful_limits(const Exprs& roots) {
  Exprs limits;
  for (const Expr& e : subexpressions(roots)) {
    const bool divides = e->is_index && (e.op() == Op::Div || e.op() == Op::Mod);
    if (divides ? e.arg(1)->low == 0 : e.op() == Op::Clamp && e.arg(1)->low < 1) add_unique(limits, e.arg(1));
  }
  return limits;
}

Expr are_positive(const Exprs& sizes) { return in_bounds(Index(sizes.size(), 0), sizes); }

/// When a part of an expression is evaluated.
struct Reach {
  Expr condition;  ///< Exactly then.
  Exprs facts;     ///< What is known to hold then.
};

std::unordered_map<Expr, Reach> reach_of_parts(const Exprs& roots, const Expr& guard) {
  std::unordered_map<Expr, Reach> reaches;
  const auto arrive = [&](const Expr& part, const Reach& by) {
    const auto [entry, is_first] = reaches.try_emplace(part, by);
    if (is_first) return;
    entry->second.condition = entry->second.condition | by.condition;
    std::erase_if(entry->second.facts, [&](const Expr& fact) { return !contains(by.facts, fact); });
  };
  for (const Expr& root : roots) arrive(root, {guard, consequences(guard)});
  const Exprs parts = subexpressions(roots);
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (!(*part)->has_load) continue;
    const Reach& own = reaches.at(*part);
    for (size_t i = 0; i < (*part)->args.size(); ++i) {
      const Expr chosen = part->op() != Op::Select || i == 0 ? boolean(true) : i == 1 ? part->arg(0) : !part->arg(0);
      if (part->arg(i)->has_load)
        arrive(part->arg(i), {own.condition & chosen, joined(own.facts, consequences(chosen))});
    }
  }
  return reaches;
}

/// Decides about the accesses at one site.
class Judge {
 public:
  explicit Judge(const ReadSite& site) : site_(site) {
    for (const Expr& extent : extents_of(site.axes)) {
      Expr& condition = is_fixed({extent}) ? runs_ : ragged_runs_;
      condition = condition & (extent > 0);
    }
  }

  /// `index`, which is that of `element` with its own loads made safe, with the checks that it needs.
  Index checked_index(const Expr& element, Index index, const Reach& reach, std::string_view verb) const {
    if (runs_.is(0)) return index;
    for (size_t d = 0; d < index.size(); ++d) {
      const Expr &place = element.arg(d), &size = element->array->shape[d];
      if (is_checked(place, size) && index[d] == place) continue;
      const auto saying = [&](const std::string& cause) {
        return [&, cause] {
          return escape_braces(fmt::format("'{}' {} {} out of bounds: ", site_.stage, verb, element)) + cause;
        };
      };
      const std::function message = saying(fmt::format("index {{}} is outside axis {}, which has size {{}}", d));
      const Exprs limits = doubtful_limits(joined({place, size, reach.condition}, extents_of(site_.axes)));
      const auto is_positive = [&](const Expr& limit) {
        return settle({0, limit, reach, limit == size ? message : saying("a divisor must be over {}, but is {}")},
                      true);
      };
      const Access access{place, size, reach, message};
      if (settle(access, false) && settle(access, true) && std::ranges::all_of(limits, is_positive)) continue;
      const Exprs tested =
          joined(doubtful_limits({index[d]}), filtered(limits, [](const Expr& e) { return !e->has_load; }));
      const Expr inside = in_bounds({index[d]}, {size}) & are_positive(tested);
      index[d] = clamp_index(checked(inside, index[d], message(), {index[d], size}), size);
    }
    return index;
  }

 private:
  struct Access {
    Expr place, size;
    const Reach& reach;
    std::function<std::string()> message;
  };

  /// Whether `place` is what `checked_index` makes.
  static bool is_checked(const Expr& place, const Expr& size) {
    if (place.op() != Op::Clamp || place.arg(1) != size || place.arg(0).op() != Op::Check) return false;
    const Expr &condition = place.arg(0).arg(0), &value = place.arg(0).arg(1);
    return follows(in_bounds({value}, {size}) & are_positive(doubtful_limits({value, size})), conjuncts(condition));
  }

  /// The axes that `roots` use, or that the extents of those do.
  Exprs axes_behind(const Exprs& roots) const {
    Exprs used = find_all(roots, Op::Var);
    for (auto a = site_.axes.rbegin(); a != site_.axes.rend(); ++a) {
      if (contains(used, *a)) used = joined(std::move(used), find_all({a->extent()}, Op::Var));
    }
    return filtered(site_.axes, [&](const Expr& a) { return contains(used, a); });
  }

  /// Whether one end of an access needs no check where it happens.
  bool settle(const Access& access, bool upper) const {
    const auto within = [&](const Expr& place) { return upper ? place < access.size : place >= 0; };
    const Exprs given = consequences(runs_), facts = joined(access.reach.facts, given);
    if (follows(within(access.place), facts)) return true;
    if (access.place->has_load || !is_fixed({access.size})) return false;
    const auto range = interval_of(access.place, [](const Expr& var) { return var->estimate == 0; });
    const Expr extreme = !range ? Expr() : upper ? range->high : range->low;
    if (range && follows(within(extreme), facts)) return true;

    const Expr happens = access.reach.condition & ragged_runs_;
    const Exprs axes = axes_behind({access.place, happens});
    bool is_attained = false;
    for (size_t corner = 0; axes.size() <= most_corner_axes && corner >> axes.size() == 0; ++corner) {
      Rewriter at(Substitution{});
      for (size_t a = 0; a < axes.size(); ++a) at.replace(axes[a], corner >> a & 1 ? at(axes[a].extent()) - 1 : 0);
      if (!follows(at(happens), given)) continue;
      const Expr place = at(access.place);
      if (follows(!within(place), given)) require(boolean(false), access.message(), {place, access.size});
      is_attained |= place == extreme;
    }
    if (is_attained) require((!runs_) | within(extreme), access.message(), {extreme, access.size});
    return is_attained;
  }

  const ReadSite& site_;
  Expr runs_ = boolean(true);         ///< That no axis with a fixed extent is empty.
  Expr ragged_runs_ = boolean(true);  ///< The same for the others.
};

Compute made_safe(Compute formula, const std::string& name) {
  // An axis is remade if its extent needs a check.
  const ReadSite outside{name, formula.axes}, inside{name, joined(formula.axes, formula.reduce_axes)};
  Rewriter rename(Substitution{});
  bool may_be_negative = false;
  for (const Expr& k : formula.reduce_axes) {
    Expr extent = with_checked_reads({k.extent()}, outside)[0];
    // The product of two negative extents would give their fused loop points.
    if (extent->low < 0 && std::exchange(may_be_negative, true)) extent = maximum(extent, 0);
    if (extent != k.extent()) rename.replace(k, axis(extent, k->text));
  }
  formula.values = rename(with_checked_reads(formula.values, {name, inside.axes, formula.where}));
  formula.where = rename(with_checked_reads({formula.where}, inside)[0]);
  formula.init = with_checked_reads(formula.init, outside);
  formula.reduce_axes = rename(formula.reduce_axes);
  return formula;
}

Scatter made_safe(Scatter scatter, const std::string& name) {
  scatter.index = checked_destination(scatter.data(scatter.index), {name, scatter.axes});
  scatter.combined = with_checked_reads({scatter.combined}, {name, scatter.axes})[0];
  return scatter;
}

}  // namespace

TrustedScope::TrustedScope(bool trusted) : outer_(std::exchange(is_trusted, trusted)) {}
TrustedScope::~TrustedScope() { is_trusted = outer_; }

void check_message(std::string_view message, size_t details) {
  size_t places = 0;
  for (size_t at = message.find_first_of("{}"); at != std::string_view::npos;
       at = message.find_first_of("{}", at + 2)) {
    const std::string_view pair = message.substr(at, 2);
    if (pair != "{}" && pair != "{{" && pair != "}}") fail("a brace in a message must be doubled, or be part of {{}}");
    places += pair == "{}" ? 1 : 0;
  }
  if (places > details) fail("a message has places for {} details, but there are {}", places, details);
}

Exprs with_checked_reads(const Exprs& roots, const ReadSite& site) {
  const Judge judge(site);
  const auto reaches = reach_of_parts(roots, site.guard);
  Rewriter safe(Substitution{});
  for (const Expr& element : find_all(roots, Op::Load)) {
    const Index index = judge.checked_index(element, safe(element->args), reaches.at(element), "reads");
    safe.replace(element, load(element->array, index));
  }
  return safe(roots);
}

Index checked_destination(const Expr& element, const ReadSite& site) {
  const Reach reach{site.guard, consequences(site.guard)};
  return Judge(site).checked_index(element, with_checked_reads(element->args, site), reach, "writes");
}

Tensors with_checked_reads(const Node& node) {
  if (is_trusted) return node.outputs();
  RequirementScope scope;
  const Result& result = node.results[0];
  const Scatter* scatter = node.as<Scatter>();
  for (const Expr& size : scatter != nullptr ? extents_of(scatter->axes) : result.shape)
    require(size >= 0, fmt::format("'{}' cannot have the size {{}}", escape_braces(result.name)), {size});
  Node::Kind kind = scatter != nullptr ? Node::Kind(made_safe(*scatter, result.name))
                                       : Node::Kind(made_safe(*node.as<Compute>(), result.name));
  return make_node(std::move(kind), node.inputs, {node.results.begin(), node.results.end()},
                   std::move(scope.requirements));
}

}  // namespace tenfold
