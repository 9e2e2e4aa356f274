#include "lower/gpu/barriers.h"

#include <algorithm>
#include <utility>

#include "expr/index.h"
#include "expr/walk.h"
#include "lower/masks.h"
#include "support/lists.h"

namespace tenfold {
namespace {

bool is_barrier(const Statement& s) { return as<Barrier>(s) != nullptr; }

/// `block` for the threads in which `active` holds. The others only synchronize.
Block converge(const Block& block, const Expr& active) {
  Block result, waiting;
  for (const Statement& s : block) {
    if (!synchronizes({s}) && !as<Let>(s) && !as<Allocate>(s)) {
      waiting.push_back(s);
      continue;
    }
    result = joined(std::move(result), guarded(active, std::exchange(waiting, {})));
    if (const auto* let = as<Let>(s)) {
      result.push_back(statement(Let{let->var, mask_all(let->value, active)}));
    } else if (const auto* loop = as<For>(s)) {
      // Only a reduction's extent comes from data, and a barrier in one lies outside all conditions on the thread.
      const Expr extent = loop->extent->has_load ? select(active, mask_all(loop->extent, active), 0) : loop->extent;
      result.push_back(statement(For{loop->var, extent, loop->kind, converge(loop->body, active)}));
    } else if (const auto* branch = as<If>(s)) {
      const Expr condition = mask_all(branch->condition, active);
      result = joined(std::move(result), converge(branch->then, active & condition));
      result = joined(std::move(result), converge(branch->otherwise, active & !condition));
    } else {
      result.push_back(s);
    }
  }
  return joined(std::move(result), guarded(active, std::move(waiting)));
}

struct Accesses {
  std::vector<ArrayRef> read, written;

  Accesses(const Block& block, const std::vector<ArrayRef>& shared) {
    for (const Expr& element : find_all(expressions_in(block), Op::Load)) {
      if (contains(shared, element->array)) add_unique(read, element->array);
    }
    for_each_statement(block, [&](const Statement& s) {
      if (const auto* store = as<Store>(s); store != nullptr && contains(shared, store->array))
        add_unique(written, store->array);
    });
  }

  bool disturbs(const Accesses& other) const {
    return std::ranges::any_of(
        written, [&](const ArrayRef& array) { return contains(other.read, array) || contains(other.written, array); });
  }
};

/// A barrier that ends `block` is for whatever comes next, so it stays unless the kernel ends there.
Block drop_idle_barriers(const Block& block, const std::vector<ArrayRef>& shared, bool ends_kernel) {
  Block result, since_barrier;
  // Before the first barrier that stays, the statements ahead of the block count too, but those have had their own.
  for (auto s = block.begin(); s != block.end(); ++s) {
    const auto next = std::find_if(s + 1, block.end(), is_barrier);
    if (is_barrier(*s)) {
      const Accesses before(since_barrier, shared), after({s + 1, next}, shared);
      const bool is_needed = (next == block.end() && !ends_kernel) || before.disturbs(after) || after.disturbs(before);
      if (is_needed) result.push_back(*s), since_barrier.clear();
      continue;
    }
    since_barrier.push_back(*s);
    if (const auto* loop = as<For>(*s); loop != nullptr && synchronizes(loop->body)) {
      result.push_back(
          statement(For{loop->var, loop->extent, loop->kind, drop_idle_barriers(loop->body, shared, false)}));
    } else {
      result.push_back(*s);
    }
  }
  return result;
}

/// Statements that fill shared memory, cut in two at the registers that each value passes through.
struct Staging {
  Block allocations, fetch, commit;
  int64_t bytes = 0;

  /// Fails unless the statements only store, in loops of constant extent. `loops` are those around them.
  bool add(const Block& block, const Exprs& loops, const std::vector<ArrayRef>& shared) {
    return std::ranges::all_of(block, [&](const Statement& s) { return add(s, loops, shared); });
  }

  bool add(const Statement& s, const Exprs& loops, const std::vector<ArrayRef>& shared) {
    if (const auto* store = as<Store>(s)) {
      const ArrayRef next = make_array("next", store->array->dtype, {product(extents_of(loops))});
      const Index slot = {flatten_index(loops, extents_of(loops))};
      allocations.push_back(statement(Allocate{next, Memory::Registers}));
      fetch.push_back(statement(Store{next, slot, store->value}));
      commit.push_back(statement(Store{store->array, store->index, load(next, slot)}));
      bytes += size_in_bytes(*next)->high;
      return contains(shared, store->array);
    }
    const auto* loop = as<For>(s);
    const auto* branch = as<If>(s);
    if (loop != nullptr ? loop->kind == LoopKind::Serial : branch == nullptr || !branch->otherwise.empty())
      return false;
    Staging inner;
    if (!(loop ? inner.add(loop->body, joined(loops, {loop->var}), shared) : inner.add(branch->then, loops, shared)))
      return false;
    const auto around = [&](const Block& body) {
      return loop ? statement(For{loop->var, loop->extent, loop->kind, body})
                  : statement(If{branch->condition, body, {}});
    };
    allocations = joined(std::move(allocations), inner.allocations);
    fetch.push_back(around(inner.fetch));
    commit.push_back(around(inner.commit));
    bytes += inner.bytes;
    return true;
  }
};

}  // namespace

bool synchronizes(const Block& block) {
  bool found = false;
  for_each_statement(block, [&](const Statement& s) { found |= is_barrier(s) || as<Allreduce>(s) != nullptr; });
  return found;
}

Block converge(const Block& block) { return converge(block, boolean(true)); }

Block drop_idle_barriers(const Block& block, const std::vector<ArrayRef>& shared) {
  return drop_idle_barriers(block, shared, true);
}

Block load_ahead(const Block& block, const std::vector<ArrayRef>& shared) {
  constexpr int64_t most_bytes = 128;  // A quarter of the registers that a thread can have at full occupancy.
  return rewrite_statements(block, [&](const Statement& s) -> Block {
    const auto* loop = as<For>(s);
    if (loop == nullptr || loop->kind != LoopKind::Serial) return {s};
    const auto barrier = std::ranges::find_if(loop->body, is_barrier);
    if (barrier == loop->body.end()) return {s};
    const Block fill(loop->body.begin(), barrier), work(barrier + 1, loop->body.end());
    Staging staging;
    // A fill reads only buffers that were complete before the loop, so it gives the same values at any time.
    if (!staging.add(fill, {}, shared) || staging.bytes > most_bytes || !Accesses(fill, shared).read.empty())
      return {s};

    const auto fetch = [&](const Expr& step) {
      Rewriter at(Substitution{{loop->var, step}});
      return guarded(step < loop->extent, rewrite_expressions(staging.fetch, std::ref(at)));
    };
    const Block body = joined(joined(joined(staging.commit, {*barrier}), fetch(loop->var + 1)), work);
    return joined(joined(staging.allocations, fetch(0)), {statement(For{loop->var, loop->extent, loop->kind, body})});
  });
}

}  // namespace tenfold
