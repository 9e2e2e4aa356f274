#include "lower/loop_writer.h"

#include <algorithm>
#include <numeric>

#include "expr/interval.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// Whether a guard holds at some point of the loops inside `level`.
Expr may_hold(const Iteration& iteration, const Iteration::Guard& guard, int level) {
  if (std::ranges::max(guard.levels) == level) return guard.value < guard.limit;
  const auto is_inside = [&](const Expr& var) {
    return std::any_of(iteration.levels.begin() + level + 1, iteration.levels.end(),
                       [&](const auto& l) { return l.var == var; });
  };
  const auto range = interval_of(guard.value, is_inside);
  const bool is_known = range && std::ranges::none_of(find_all({guard.limit}, Op::Var), is_inside);
  return is_known ? range->low < guard.limit : boolean(true);
}

}  // namespace

Block LoopWriter::write(std::span<const int> levels, const std::function<Block()>& body) const {
  if (levels.empty()) return body();
  const int place = levels[0];
  const Iteration::Level& level = iteration.levels[place];

  Expr condition = level.kind == LoopKind::Threads ? thread_index() < iteration.threads() : boolean(true);
  for (const Iteration::Guard& guard : iteration.guards) {
    if (!contains(guard.levels, place)) continue;
    const bool is_last = std::ranges::max(guard.levels) == place;
    if (is_waived && is_waived(guard) && (level.is_static() || is_last)) continue;
    condition = condition & may_hold(iteration, guard, place);
  }
  const auto inner = [&] { return write(levels.subspan(1), body); };
  Block inside = guarded(condition, decorate ? decorate(place, inner) : inner());

  const Expr& extent = level.var.extent();
  if (extent.is(1) || level.is_bound()) return inside;
  if (extent->high <= 0 || inside.empty()) return {};
  return {statement(For{level.var, extent, level.kind, std::move(inside)})};
}

std::vector<int> levels_between(int begin, int end) {
  std::vector<int> levels(end - begin);
  std::iota(levels.begin(), levels.end(), begin);
  return levels;
}

}  // namespace tenfold
