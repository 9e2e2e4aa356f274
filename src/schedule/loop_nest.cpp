#include "schedule/loop_nest.h"

#include <algorithm>

#include "expr/print.h"
#include "expr/walk.h"
#include "support/fail.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold {
namespace {

/// Far above what any register file holds, and low enough to keep compiling quick.
constexpr int64_t max_lanes = 256;
constexpr int64_t max_unrolled = 1024;

constexpr std::string_view bindings[] = {"block.x", "block.y", "block.z", "thread.x", "thread.y", "thread.z"};

std::string names_of(const std::vector<Loop>& loops) {
  return fmt::format("'{}'", fmt::join(mapped(loops, [](const Loop& l) { return l.axis->text; }), "', '"));
}

}  // namespace

std::string Loop::mode() const {
  return std::string(is_bound() ? bindings[(kind == LoopKind::Threads ? 3 : 0) + dimension] : name_of(kind));
}

bool LoopNest::has_loop(LoopKind kind) const { return std::ranges::find(loops, kind, &Loop::kind) != loops.end(); }

bool LoopNest::has_loop(const Expr& axis) const { return std::ranges::find(loops, axis, &Loop::axis) != loops.end(); }

int LoopNest::position_of(const Expr& axis) const {
  if (!has_loop(axis)) {
    fail("'{}' is not a loop of stage '{}': it belongs to another stage, or was split or fused; the loops are {}", axis,
         name, names_of(loops));
  }
  return static_cast<int>(std::ranges::find(loops, axis, &Loop::axis) - loops.begin());
}

Loop& LoopNest::serial_loop(const Expr& axis, std::string_view action) {
  Loop& loop = loops[position_of(axis)];
  if (tensorization && axis == tensorization->depth)
    fail("cannot {} '{}' of stage '{}': it is a unit's; do that before tensorize", action, axis, name);
  if (loop.kind != LoopKind::Serial) {
    fail("cannot {} '{}' of stage '{}': it is already {}; split it first, and use one part for each", action, axis,
         name, loop.is_bound() ? "bound to " + loop.mode() : loop.mode());
  }
  return loop;
}

LoopNest::Parts LoopNest::split(const Expr& whole, const Expr& factor) {
  Loop loop = serial_loop(whole, "split");
  const auto is_dimension = [](const Expr& var) { return var->estimate > 0; };
  if (!factor->is_index || factor->high < 1 || !std::ranges::all_of(find_all({factor}, Op::Var), is_dimension)) {
    fail("cannot split '{}' of stage '{}' by {}: use a positive integer or an expression in dimensions", whole, name,
         factor);
  }
  const Expr size = maximum(factor, 1);
  const Parts parts{axis(ceil_div(whole.extent(), size), whole->text + ".o"), axis(size, whole->text + ".i")};
  relations.emplace_back(Split{whole, parts.outer, parts.inner, size});

  const auto place = loops.begin() + position_of(whole);
  place->axis = parts.outer;
  loop.axis = parts.inner;
  loop.restarts = false;
  loop.buffers = 1;
  loops.insert(place + 1, loop);
  return parts;
}

Expr LoopNest::fuse(const Expr& outer, const Expr& inner) {
  const Loop second = serial_loop(inner, "fuse");
  Loop& first = serial_loop(outer, "fuse");
  if (position_of(outer) + 1 != position_of(inner)) {
    fail("cannot fuse '{}' and '{}' of stage '{}': the second must lie directly inside the first; reorder them", outer,
         inner, name);
  }
  if (first.reduces != second.reduces) {
    fail("cannot fuse '{}' and '{}' of stage '{}': one is a reduction axis and the other is not; fuse two of a kind",
         outer, inner, name);
  }
  Expr whole = axis(outer.extent() * inner.extent(), outer->text + "." + inner->text);
  relations.emplace_back(Fusion{outer, inner, whole});
  first.axis = whole;
  first.ordered |= second.ordered;
  loops.erase(loops.begin() + position_of(inner));
  return whole;
}

LoopNest& LoopNest::reorder(const Exprs& axes) {
  std::vector<int> places = mapped(axes, [&](const Expr& a) { return position_of(a); });
  const std::vector<Loop> moved = mapped(places, [&](int place) { return loops[place]; });
  std::ranges::sort(places);
  if (std::ranges::adjacent_find(places) != places.end())
    fail("cannot reorder stage '{}': a loop is named twice; name each once", name);

  std::vector<Loop> result = loops;
  for (size_t i = 0; i < places.size(); ++i) result[places[i]] = moved[i];
  const auto ordered = [](const std::vector<Loop>& list) {
    return filtered(list, [](const Loop& l) { return l.ordered; });
  };
  if (!std::ranges::equal(ordered(loops), ordered(result), {}, &Loop::axis, &Loop::axis)) {
    fail("cannot reorder stage '{}': its updates apply in order, so {} must keep theirs", name,
         names_of(ordered(loops)));
  }
  if (tensorization) {
    const int first = position_of(tensorization->depth) - 1;
    if (!std::ranges::equal(std::span(loops).subspan(first), std::span(result).subspan(first)))
      fail("cannot reorder stage '{}': the loops of its unit must stay innermost; reorder before tensorize", name);
  }
  loops = std::move(result);
  return *this;
}

LoopNest& LoopNest::make_static(const Expr& axis, LoopKind kind, std::string_view action, int64_t limit) {
  Loop& loop = serial_loop(axis, action);
  if (axis.extent()->high > limit) {
    fail(
        "cannot {} '{}' of stage '{}': its extent, {}, is not a constant of at most {}; split it, and {} the inner "
        "part",
        action, axis, name, axis.extent(), limit, action);
  }
  loop.kind = kind;
  return *this;
}

LoopNest& LoopNest::vectorize(const Expr& axis) {
  if (const auto other = std::ranges::find(loops, LoopKind::Vector, &Loop::kind); other != loops.end()) {
    fail("cannot vectorize '{}' of stage '{}': '{}' is its one vector loop; fuse the two, or unroll one", axis, name,
         other->axis);
  }
  if (loops[position_of(axis)].ordered)
    fail("cannot vectorize '{}' of stage '{}': its updates apply in order; unroll it", axis, name);
  return make_static(axis, LoopKind::Vector, "vectorize", max_lanes);
}

LoopNest& LoopNest::unroll(const Expr& axis) {
  int64_t copies = 1;
  for (const Loop& loop : loops)
    copies *= loop.kind == LoopKind::Unrolled ? std::max<int64_t>(loop.axis.extent()->high, 1) : 1;
  return make_static(axis, LoopKind::Unrolled, "unroll", max_unrolled / copies);
}

void LoopNest::require_independent(const Loop& loop, std::string_view manner) const {
  if (!loop.reduces && !loop.ordered) return;
  const auto free = filtered(loops, [](const Loop& l) { return !l.reduces && !l.ordered; });
  fail("cannot run '{}' of stage '{}' {}: {}{}", loop.axis, name, manner,
       loop.reduces ? "it is a reduction axis; rfactor it first" : "its updates apply in order",
       free.empty() ? "" : ", or choose " + names_of(free));
}

LoopNest& LoopNest::parallel(const Expr& axis) {
  Loop& loop = serial_loop(axis, "parallelize");
  require_independent(loop, "in parallel");
  loop.kind = LoopKind::Parallel;
  return *this;
}

LoopNest& LoopNest::bind(const Expr& axis, std::string_view place) {
  Loop& loop = serial_loop(axis, "bind");
  const auto refuse = [&](const std::string& reason) {
    fail("cannot bind '{}' of stage '{}' to {:?}: {}", axis, name, place, reason);
  };
  const int number = position(bindings, place);
  if (number < 0) refuse(fmt::format("there is no such place; choose one of {}", fmt::join(bindings, ", ")));
  const LoopKind kind = number < 3 ? LoopKind::Grid : LoopKind::Threads;
  if (kind == LoopKind::Grid || !loop.reduces) require_independent(loop, fmt::format("on {}", place));

  int64_t room = Gpu::max_threads;
  for (const Loop& other : loops) {
    if (other.mode() == place)
      refuse(fmt::format("'{}' is bound to that; fuse the two, or choose another", other.axis));
    if (other.kind == LoopKind::Threads) room /= std::max<int64_t>(other.axis.extent()->high, 1);
  }
  if (kind == LoopKind::Threads && axis.extent()->high > room) {
    refuse(
        fmt::format("a block has {} threads, so the extent must be a constant of at most {}, not {}; split it, and "
                    "bind the inner part",
                    Gpu::max_threads, room, axis.extent()));
  }
  loop.kind = kind;
  loop.dimension = number % 3;
  return *this;
}

LoopNest& LoopNest::partition(const Expr& axis, int64_t parts) {
  Loop& loop = serial_loop(axis, "partition");
  if (!loop.ordered || parts < 1)
    fail("cannot partition '{}' of stage '{}': choose the updates of a scatter, and at least one part", axis, name);
  loop.parts = parts;
  return *this;
}

LoopNest& LoopNest::accumulate_in_blocks(const Expr& axis) {
  Loop& loop = loops[position_of(axis)];
  if (!loop.reduces) fail("cannot accumulate '{}' of stage '{}' in blocks: it is not a reduction axis", axis, name);
  loop.restarts = true;
  return *this;
}

LoopNest& LoopNest::prefetch(PrefetchHint hint) {
  if (!hint.along.defined()) hint.along = hint.loop;
  if (position_of(hint.along) > position_of(hint.loop)) {
    fail("cannot prefetch along '{}' of stage '{}' at '{}', which is outside it; prefetch at '{}' or within",
         hint.along, name, hint.loop, hint.along);
  }
  prefetches.push_back(std::move(hint));
  return *this;
}

LoopNest& LoopNest::pipeline(const Expr& axis, int64_t buffers) {
  constexpr int64_t most = 16;
  Loop& loop = serial_loop(axis, "pipeline");
  if (buffers < 1 || buffers > most)
    fail("cannot pipeline '{}' of stage '{}' with {} buffers: choose 1 to {}", axis, name, buffers, most);
  loop.buffers = buffers;
  return *this;
}

LoopNest& LoopNest::tensorize(std::string_view unit_name, const Expr& rows, const Expr& columns, const Expr& depth) {
  const auto refuse = [&](const std::string& reason) {
    fail("cannot tensorize stage '{}' with {:?}: {}", name, unit_name, reason);
  };
  const MultiplyUnit* unit = std::ranges::find(multiply_units, unit_name, &MultiplyUnit::name);
  if (unit == std::end(multiply_units))
    refuse(fmt::format("the units are {}", fmt::join(mapped(multiply_units, std::mem_fn(&MultiplyUnit::name)), ", ")));
  for (const auto& [loop, step] : {std::pair(rows, unit->rows), {columns, unit->columns}, {depth, unit->depth}}) {
    if (serial_loop(loop, "tensorize").reduces != (loop == depth) || rows == columns)
      refuse("give it two loops of the result, and then one of the reduction");
    const int64_t extent = loop.extent().as_int().value_or(0);
    if (extent < 1 || extent > unit->most_columns || extent % step != 0)
      refuse(fmt::format("the extent of '{}' must be a multiple of {}, up to {}", loop, step, unit->most_columns));
  }

  // Into the places that the unit gives each thread's sums.
  LoopNest nest = *this;
  const auto [tile, in_tile] = nest.split(rows, unit->rows);
  const auto [half, row] = nest.split(in_tile, 8);
  const auto [eight, in_eight] = nest.split(columns, 8);
  const auto [pair, element] = nest.split(in_eight, 2);
  const Exprs inner = {row, pair, depth, tile, eight, half, element};
  const Exprs all = mapped(nest.loops, std::mem_fn(&Loop::axis));
  nest.reorder(joined(filtered(all, [&](const Expr& loop) { return !contains(inner, loop); }), inner));
  nest.bind(nest.fuse(row, pair), "thread.x");
  nest.unroll(tile).unroll(eight).unroll(half).vectorize(element);
  nest.tensorization = {unit, rows, columns, depth};
  return *this = std::move(nest);
}

void LoopNest::drop_reduction_loops() {
  tensorization.reset();
  std::erase_if(loops, [](const Loop& loop) { return loop.reduces; });
  std::erase_if(prefetches, [&](const PrefetchHint& hint) { return !has_loop(hint.loop) || !has_loop(hint.along); });
}

}  // namespace tenfold
