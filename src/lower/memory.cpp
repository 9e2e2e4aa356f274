// Plans the workspace. Sizes may be symbolic, so it is a row of slots, each as large as the largest buffer that uses
// it.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "expr/index.h"
#include "expr/walk.h"
#include "lower/passes.h"
#include "runtime/abi.h"
#include "support/lists.h"

namespace tenfold {
namespace {

const Allocate* as_workspace(const Statement& s) {
  const auto* allocation = as<Allocate>(s);
  return allocation != nullptr && allocation->memory == Memory::Workspace ? allocation : nullptr;
}

/// For each array, the last of the block's statements that touches it.
std::unordered_map<ArrayRef, size_t> last_uses(const Block& block) {
  std::unordered_map<ArrayRef, size_t> last;
  for (size_t i = 0; i < block.size(); ++i) {
    for (const Expr& element : find_all(expressions_in({block[i]}), Op::Load)) last[element->array] = i;
    for_each_statement({block[i]}, [&](const Statement& s) {
      if (const auto* allocation = as<Allocate>(s)) last[allocation->array] = i;
      if (const auto* launch = as<Launch>(s)) {
        for (const ArrayRef& array : launch->arrays) last[array] = i;
      }
    });
  }
  return last;
}

struct Slot {
  Expr offset = variable(DType::Int64, "offset");
  Expr size = 0;
  int64_t typical_size = 0;
  size_t busy_until = 0;
};

/// The free slot that suits best: one that is large enough without much waste, and of those the warmest in cache.
Slot& choose_slot(std::vector<Slot>& slots, size_t now, int64_t size) {
  const auto misfit = [&](const Slot& slot) {
    const int64_t growth = std::max<int64_t>(size - slot.typical_size, 0);
    return std::tuple(slot.busy_until >= now, growth, slot.typical_size > 4 * size, now - slot.busy_until);
  };
  const auto best = std::ranges::min_element(slots, {}, misfit);
  return best == slots.end() || best->busy_until >= now ? slots.emplace_back() : *best;
}

}  // namespace

void plan_memory(Program& program) {
  Block& body = program.body;
  const auto has_workspace = [](const Statement& s) {
    bool found = false;
    for_each_statement({s}, [&](const Statement& inner) { found |= as_workspace(inner) != nullptr; });
    return found;
  };
  const size_t start = std::ranges::find_if(body, has_workspace) - body.begin();
  if (start == body.size()) return;

  std::unordered_set<Expr> known;  // A buffer whose size is found later than this is allocated alone.
  for (const Statement& s : std::span(body).first(start)) {
    if (const auto* let = as<Let>(s)) known.insert(let->var);
  }
  const auto last = last_uses(body);
  std::vector<Slot> slots;
  const ArrayRef parent = make_array("workspace", DType::UInt8, {variable(DType::Int64, "workspace.size")});
  Block rest;
  for (size_t now = start; now < body.size(); ++now) {
    rest = joined(
        std::move(rest), rewrite_statements({body[now]}, [&](const Statement& s) -> Block {
          const Allocate* allocation = as_workspace(s);
          if (allocation == nullptr) return {s};
          const Expr size = size_in_bytes(*allocation->array);
          if (!std::ranges::all_of(find_all({size}, Op::Var), [&](const Expr& var) { return known.contains(var); }))
            return {s};
          Slot& slot = choose_slot(slots, now, estimate(size));
          if (!uses(slot.size, size)) slot.size = maximum(slot.size, size);
          slot.typical_size = std::max(slot.typical_size, estimate(size));
          slot.busy_until = last.at(allocation->array);
          return {statement(Allocate{allocation->array, Memory::Workspace, slot.offset, parent})};
        }));
  }

  body.resize(start);
  Expr end = 0;
  for (const Slot& slot : slots) {
    body.push_back(statement(Let{slot.offset, end}));
    end = slot.offset + round_up(slot.size, abi::alignment);
  }
  body.push_back(statement(Let{parent->shape[0], end}));
  body.push_back(statement(Allocate{parent, Memory::Workspace}));
  body = joined(std::move(body), rest);
}

}  // namespace tenfold
