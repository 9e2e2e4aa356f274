#include "lower/gpu/barriers.h"

#include <algorithm>
#include <utility>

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

/// A barrier that ends `block` is for whatever comes next, so it stays unless the kernel ends there.
Block drop_idle_barriers(const Block& block, const std::vector<ArrayRef>& shared, bool ends_kernel) {
  Block result, since_barrier;
  // Before the first barrier that stays, the statements ahead of the block count too, but those have had their own.
  for (auto s = block.begin(); s != block.end(); ++s) {
    const auto next = std::find_if(s + 1, block.end(), is_barrier);
    if (is_barrier(*s)) {
      const SharedAccesses before(since_barrier, shared), after({s + 1, next}, shared);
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

}  // namespace

SharedAccesses::SharedAccesses(const Block& block, const std::vector<ArrayRef>& shared) {
  for (const Expr& element : find_all(expressions_in(block), Op::Load)) {
    if (contains(shared, element->array)) add_unique(read, element->array);
  }
  for (const Store& store : all_of_kind<Store>(block)) {
    if (contains(shared, store.array)) add_unique(written, store.array);
  }
}

bool SharedAccesses::disturbs(const SharedAccesses& other) const {
  return std::ranges::any_of(
      written, [&](const ArrayRef& array) { return contains(other.read, array) || contains(other.written, array); });
}

bool synchronizes(const Block& block) {
  bool found = false;
  for_each_statement(block, [&](const Statement& s) { found |= is_barrier(s) || as<Allreduce>(s) != nullptr; });
  return found;
}

Block converge(const Block& block) { return converge(block, boolean(true)); }

Block drop_idle_barriers(const Block& block, const std::vector<ArrayRef>& shared) {
  return drop_idle_barriers(block, shared, true);
}

}  // namespace tenfold
