#include "schedule/iteration.h"

#include <algorithm>
#include <bit>

#include "expr/print.h"
#include "schedule/bounds.h"
#include "support/fail.h"
#include "support/lists.h"
#include "support/visit.h"
#include "target/target.h"

namespace tenfold {

Region whole_region(const Shape& shape) {
  return mapped(shape, [](const Expr& extent) { return Range{0, extent}; });
}

const Expr& thread_index() {
  static const Expr* const index = new Expr(axis(Gpu::max_threads, "thread"));
  return *index;
}

Iteration::Iteration(LoopNest nest, const Exprs& axes, const Region& region, const Exprs& reduce_axes)
    : nest_(std::move(nest)), axes_(axes), reduce_axes_(reduce_axes), region_(region) {
  levels = mapped(nest_.loops, [](const Loop& loop) { return Level{loop}; });
  for (const Loop& loop : nest_.loops) local_value(loop.axis);
  for (const Expr& axis : joined(axes, reduce_axes)) local_value(axis);

  Exprs inside;
  for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
    if (level->kind == LoopKind::Vector) inside.push_back(level->var);
  }
  for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
    // A static loop has a constant extent, and a guard in its place.
    const auto needs_inside = [&](const Guard& guard) {
      const bool ends_here = std::ranges::max(guard.levels) == levels.rend() - level - 1;
      const Exprs others = filtered(inside, [&](const Expr& var) {
        return std::ranges::none_of(guard.levels, [&](int place) { return levels[place].var == var; });
      });
      return ends_here && (uses_any(guard.limit, others) || uses_any(guard.value, others));
    };
    if (uses_any(level->var.extent(), inside) || std::ranges::any_of(guards, needs_inside)) {
      fail("the extent of '{}' of stage '{}' depends on a loop that is inside it or is vectorized; move that loop out",
           level->axis, nest_.name);
    }
    inside.push_back(level->var);
  }
  if (threads() > Gpu::max_threads) {
    fail(
        "stage '{}' reduces across threads, so its thread counts are rounded up to powers of two, which makes {}; use "
        "at most {}",
        nest_.name, threads(), Gpu::max_threads);
  }
}

std::vector<Iteration::Level> Iteration::bound_levels(LoopKind kind) const {
  std::vector<Level> bound = filtered(levels, [&](const Level& level) { return level.kind == kind; });
  std::ranges::sort(bound, {}, &Loop::dimension);
  return bound;
}

int64_t Iteration::threads() const {
  int64_t count = 1;
  for (const Level& level : bound_levels(LoopKind::Threads)) count *= level.var.extent()->high;
  return count;
}

const Iteration::Relation* Iteration::origin(const Expr& axis) const {
  const auto found = std::ranges::find_if(nest_.relations, [&](const Relation& r) {
    return match(
        r, [&](const Split& s) { return s.outer == axis || s.inner == axis; },
        [&](const Fusion& f) { return f.whole == axis; });
  });
  return found == nest_.relations.end() ? nullptr : &*found;
}

const Iteration::Relation* Iteration::fate(const Expr& axis) const {
  const auto found = std::ranges::find_if(nest_.relations, [&](const Relation& r) {
    return match(
        r, [&](const Split& s) { return s.whole == axis; },
        [&](const Fusion& f) { return f.outer == axis || f.inner == axis; });
  });
  return found == nest_.relations.end() ? nullptr : &*found;
}

std::vector<int> Iteration::levels_of(const Expr& axis) const {
  if (fate(axis) == nullptr) return {nest_.position_of(axis)};
  return match(
      *fate(axis), [&](const Split& s) { return joined(levels_of(s.outer), levels_of(s.inner)); },
      [&](const Fusion& f) { return levels_of(f.whole); });
}

bool Iteration::is_cut_short(const Split& split) const {
  const std::vector<int> outer = levels_of(split.outer);
  const std::vector<int> inner = levels_of(split.inner);
  const auto any = [&](const std::vector<int>& places, LoopKind kind) {
    return std::ranges::any_of(places, [&](int place) { return levels[place].kind == kind; });
  };
  return std::ranges::max(outer) < std::ranges::min(inner) && any(inner, LoopKind::Serial) &&
         !any(inner, LoopKind::Parallel) && !any(outer, LoopKind::Vector) && !any(outer, LoopKind::Unrolled) &&
         !any(outer, LoopKind::Threads) && !any(inner, LoopKind::Threads) && !any(inner, LoopKind::Grid) &&
         !is_radix(split.inner);
}

bool Iteration::is_one_round(const Split& split) {
  const auto is_threads = [&](int place) { return levels[place].kind == LoopKind::Threads; };
  return std::ranges::any_of(levels_of(split.inner), is_threads) && !extent(split.whole)->has_load &&
         proven(capacity_for(extent(split.whole), split.whole.extent()) <= split.factor);
}

bool Iteration::is_radix(const Expr& axis) const {
  if (fate(axis) == nullptr) return false;
  return match(
      *fate(axis), [&](const Split& s) { return is_radix(s.outer) || is_radix(s.inner); },
      [&](const Fusion& f) { return f.inner == axis || is_radix(f.whole); });
}

const Expr& Iteration::extent(const Expr& axis) {
  if (extents_.contains(axis)) return extents_[axis];
  Expr result;
  if (const int spatial = position(axes_, axis); spatial >= 0) {
    result = region_[spatial].count;
  } else if (origin(axis) == nullptr) {
    Substitution outer;  // A reduction's extent may depend on the result's axes.
    for (size_t d = 0; d < axes_.size(); ++d) {
      if (uses(axis.extent(), axes_[d])) outer[axes_[d]] = region_[d].low + local_value(axes_[d]);
    }
    result = outer.empty() && !axis.extent()->has_load ? axis.extent() : maximum(substitute(axis.extent(), outer), 0);
  } else {
    result = match(
        *origin(axis), [&](const Fusion& f) { return extent(f.outer) * extent(f.inner); },
        [&](const Split& s) {
          if (axis == s.outer) return is_one_round(s) ? Expr(1) : ceil_div(extent(s.whole), s.factor);
          return is_cut_short(s) ? minimum(s.factor, extent(s.whole) - local_value(s.outer) * s.factor) : s.factor;
        });
  }
  return extents_[axis] = result;
}

const Expr& Iteration::local_value(const Expr& axis) {
  if (values_.contains(axis)) return values_[axis];
  const Expr limit = extent(axis);
  const auto guard = [&](const Expr& value) {
    if (!proven(value < limit)) guards.push_back({axis, value, limit, levels_of(axis)});
    return value;
  };
  if (fate(axis) == nullptr) {
    Level& level = levels[nest_.position_of(axis)];
    const bool on_threads = level.kind == LoopKind::Threads, is_constant = on_threads || level.is_static();
    // Even an empty reduction needs a lane, to hold its identity.
    const int64_t least = on_threads || (level.reduces && level.kind == LoopKind::Vector) ? 1 : 0;
    int64_t count = std::max(std::min(limit->high, axis.extent()->high), least);
    // Threads that combine their results pair up by the bits of their numbers.
    if (on_threads && std::ranges::any_of(bound_levels(LoopKind::Threads), &Loop::reduces))
      count = static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
    level.var = tenfold::axis(is_constant ? count : limit, axis->text);
    return values_[axis] = is_constant ? guard(level.var) : level.var;
  }
  const Expr value = match(
      *fate(axis),
      [&](const Split& s) {
        const Expr whole = local_value(s.outer) * s.factor + local_value(s.inner);
        return is_cut_short(s) ? whole : guard(whole);
      },
      [&](const Fusion& f) {
        return axis == f.outer ? local_value(f.whole) / extent(f.inner) : local_value(f.whole) % extent(f.inner);
      });
  return values_[axis] = value;
}

Expr Iteration::compose(const Expr& axis, const std::function<Expr(const Expr&, const Expr&)>& adjust) const {
  if (fate(axis) == nullptr) return adjust(axis, values_.at(axis));
  return adjust(
      axis,
      match(
          *fate(axis), [&](const Split& s) { return compose(s.outer, adjust) * s.factor + compose(s.inner, adjust); },
          [&](const Fusion& f) {
            const Expr whole = compose(f.whole, adjust);
            return axis == f.outer ? whole / extents_.at(f.inner) : whole % extents_.at(f.inner);
          }));
}

Substitution Iteration::compose_all(const std::function<Expr(const Expr&, const Expr&)>& adjust) const {
  Substitution result;
  for (size_t d = 0; d < axes_.size(); ++d) result[axes_[d]] = region_[d].low + compose(axes_[d], adjust);
  for (const Expr& axis : reduce_axes_) result[axis] = compose(axis, adjust);
  return result;
}

Substitution Iteration::values(const Exprs& clamped) const {
  return compose_all([&](const Expr& axis, const Expr& value) {
    return contains(clamped, axis) ? clamp_index(value, extents_.at(axis)) : value;
  });
}

Substitution Iteration::values_with(const Substitution& given) const {
  return compose_all(
      [&](const Expr& axis, const Expr& value) { return given.contains(axis) ? given.at(axis) : value; });
}

Substitution Iteration::spans(int level) const {
  return compose_all([&](const Expr& axis, const Expr& value) {
    return std::ranges::min(levels_of(axis)) > level ? tenfold::axis(extents_.at(axis), axis->text) : value;
  });
}

}  // namespace tenfold
