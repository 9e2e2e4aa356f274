#include "lower/masks.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "expr/index.h"
#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// One load or check, which counts only where `condition` holds.
Expr masked(const Expr& e, const Expr& condition) {
  if (e.op() == Op::Load) return make(Op::Masked, {condition, e});
  Exprs args = e->args;
  args[0] = args[0] | !condition;
  return remake(e, args);
}

}  // namespace

Expr use_margins(const Expr& e, const std::function<Layout(const ArrayRef&)>& layout_of) {
  return Rewriter([&](const Expr& part) {
    const auto read = as_padded_read(part);
    if (!read) return part;
    const Layout layout = layout_of(read->element->array);
    if (layout.fill != read->fill) return part;
    Index shifted = read->element->args;
    for (size_t d = 0; d < shifted.size(); ++d) shifted[d] = shifted[d] + layout.margins[d].before;
    return proven(in_bounds(shifted, layout.with_margins(read->element->array->shape))) ? read->element : part;
  })(e);
}

Expr mask_selected(const Expr& e) {
  std::unordered_set<Expr> unsafe;  // The parts that hold a check, or a load that may be out of bounds.
  const auto is_unsafe_itself = [](const Expr& part) {
    return part.op() == Op::Check || (part.op() == Op::Load && !proven(in_bounds(part->args, part->array->shape)));
  };
  if (find_all({e}, Op::Select).empty()) return e;
  for (const Expr& part : subexpressions({e})) {
    const auto known = [&](const Expr& arg) { return unsafe.contains(arg); };
    if (std::ranges::any_of(part->args, known) || is_unsafe_itself(part)) unsafe.insert(part);
  }

  std::unordered_map<Expr, Substitution> results;  // For each path.
  Exprs paths;                                     // Those that lead to the current part.
  const auto rewrite = [&](const auto& self, const Expr& part, const Expr& path) -> Expr {
    if (!unsafe.contains(part)) return part;
    // What an outer condition has evaluated already serves here too, so selects on values don't multiply the paths.
    for (const Expr& outer : paths) {
      if (results[outer].contains(part)) return results[outer][part];
    }
    if (results[path].contains(part)) return results[path][part];
    paths.push_back(path);
    Exprs args;
    for (const Expr& arg : part->args) {
      const bool is_side = part.op() == Op::Select && !args.empty() && unsafe.contains(arg);
      args.push_back(self(self, arg, is_side ? path & (args.size() == 1 ? args[0] : !args[0]) : path));
    }
    paths.pop_back();
    const Expr result = remake(part, args);
    const bool needs_mask = !proven(path) && result.op() == part.op() && is_unsafe_itself(part);
    return results[path][part] = needs_mask ? masked(result, path) : result;
  };
  return rewrite(rewrite, e, boolean(true));
}

Expr mask_all(const Expr& e, const Expr& condition, const Exprs& varying) {
  if (proven(condition)) return e;
  return Rewriter([&](const Expr& part) {
    if (part.op() == Op::Load && !varying.empty() && !uses_any(part, varying)) return part;
    if (part.op() == Op::Load || part.op() == Op::Check) return masked(part, condition);
    const bool is_doubled = part.op() == Op::Masked && part.arg(1).op() == Op::Masked;
    return is_doubled ? masked(part.arg(1).arg(1), part.arg(0) & condition) : part;
  })(e);
}

Expr clamp_windows(const Expr& e, const Expr& row, const Expr& tap) {
  // Only if every load is in bounds for all rows and taps are those between them too.
  const auto is_conditional = [](const Expr& part) { return contains(std::array{Op::Select, Op::Masked}, part.op()); };
  if (e->has_check || std::ranges::any_of(subexpressions({e}), is_conditional)) return e;
  const Expr place = axis(row.arg(1));
  const auto moved = [&](const Expr& index) {
    const Expr plain = substitute(index, {{row, place}});
    const auto grows = [&](const Expr& var) {
      const auto line = linear_in(plain, var);
      return line && line->stride.as_int() > 0;
    };
    if (index->has_load || !grows(place) || !grows(tap)) return index;
    const Expr last = substitute(plain, {{place, row.arg(1) - 1}, {tap, tap.extent() - 1}});
    return minimum(substitute(index, {{row, row.arg(0)}}), last);
  };
  return Rewriter(
      [&](const Expr& part) { return part.op() == Op::Load ? remake(part, mapped(part->args, moved)) : part; })(e);
}

Expr harmless(const Expr& e) {
  return Rewriter([](const Expr& part) {
    if (part.op() == Op::Load) return masked(part, in_bounds(part->args, part->array->shape));
    return part.op() == Op::Check ? part.arg(1) : part;
  })(e);
}

}  // namespace tenfold
