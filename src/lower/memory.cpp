// Plans workspaces. Sizes may be symbolic, so each is a row of slots, each as large as the largest buffer that uses it.
// A new workspace begins in each branch, and where a size needs a dimension that was bound after the last one began.
#include <algorithm>
#include <list>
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

/// Statements are numbered from 1 as `for_each_statement` meets them, and that number is their time.
class Lifetimes {
 public:
  explicit Lifetimes(const Block& body) { walk(body); }

  /// When the array is last needed. One that is older than a loop which touches it is needed until the loop ends.
  size_t end(const ArrayRef& array) const { return lives_.at(array).end; }

 private:
  struct Life {
    size_t begin, end;
  };

  void walk(const Block& block) {
    for (const Statement& s : block) {
      const size_t begin = ++now_;
      for (const Expr& element : find_all(expressions_of(s), Op::Load)) touch(element->array);
      if (const auto* allocation = as<Allocate>(s)) touch(allocation->array);
      if (const auto* launch = as<Launch>(s)) {
        for (const ArrayRef& array : launch->arrays) touch(array);
      }
      if (const auto* branch = as<If>(s)) {
        walk(branch->then);
        walk(branch->otherwise);
      }
      if (const auto* loop = as<For>(s)) {
        walk(loop->body);
        for (auto& [array, life] : lives_) {
          if (life.begin < begin && life.end > begin) life.end = now_;
        }
      }
    }
  }

  void touch(const ArrayRef& array) { lives_.try_emplace(array, Life{now_, now_}).first->second.end = now_; }

  size_t now_ = 0;
  std::unordered_map<ArrayRef, Life> lives_;
};

struct Slot {
  Expr offset = variable(DType::Int64, "offset");
  Expr size = 0;
  int64_t typical_size = 0;
  size_t busy_until = 0;
};

struct Workspace {
  std::unordered_set<Expr> known;  ///< The variables that have their values where it begins.
  size_t place = 0;                ///< In its block.
  ArrayRef memory = make_array("workspace", DType::UInt8, {variable(DType::Int64, "workspace.size")});
  std::vector<Slot> slots;

  bool can_hold(const Expr& size) const {
    return std::ranges::all_of(find_all({size}, Op::Var), [&](const Expr& var) { return known.contains(var); });
  }

  /// Takes the free slot that suits best: one that is large enough without much waste, and of those the warmest in
  /// cache.
  Allocate hold(const ArrayRef& array, size_t now, size_t until) {
    const Expr size = size_in_bytes(*array);
    const int64_t typical = estimate(size);
    const auto misfit = [&](const Slot& slot) {
      const int64_t growth = std::max<int64_t>(typical - slot.typical_size, 0);
      return std::tuple(slot.busy_until >= now, growth, slot.typical_size > 4 * typical, now - slot.busy_until);
    };
    const auto best = std::ranges::min_element(slots, {}, misfit);
    Slot& slot = best == slots.end() || best->busy_until >= now ? slots.emplace_back() : *best;
    if (!uses(slot.size, size)) slot.size = maximum(slot.size, size);
    slot.typical_size = std::max(slot.typical_size, typical);
    slot.busy_until = until;
    return {array, Memory::Workspace, slot.offset, memory};
  }

  /// Gives the slots their offsets, and the whole its size.
  Block measure() const {
    Block block;
    Expr end = 0;
    for (const Slot& slot : slots) {
      block.push_back(statement(Let{slot.offset, end}));
      end = slot.offset + round_up(slot.size, abi::alignment);
    }
    return joined(std::move(block), {statement(Let{memory->shape[0], end})});
  }
};

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Program& program) : program_(program), lifetimes_(program.body) {}

  /// `current` is the workspace that the block starts with, if any.
  Block plan(const Block& block, std::unordered_set<Expr> known, Workspace* current, bool in_loop) {
    std::list<Workspace> own;
    Block planned;
    for (const Statement& s : block) {
      ++now_;
      if (const auto* let = as<Let>(s)) known.insert(let->var);
      const Allocate* allocation = as_workspace(s);
      const auto* loop = as<For>(s);
      // A loop starts with a workspace that knows all it can, so that its iterations seldom need their own.
      if (loop != nullptr ? current == nullptr || current->known.size() < known.size()
                          : allocation != nullptr &&
                                (current == nullptr || !current->can_hold(size_in_bytes(*allocation->array)))) {
        current = &own.emplace_back(Workspace{known, planned.size()});
      }

      if (allocation != nullptr) {
        planned.push_back(statement(current->hold(allocation->array, now_, lifetimes_.end(allocation->array))));
      } else if (loop != nullptr) {
        std::unordered_set<Expr> inside = known;
        inside.insert(loop->var);
        planned.push_back(statement(For{loop->var, loop->extent, loop->kind, plan(loop->body, inside, current, true)}));
      } else if (const auto* branch = as<If>(s)) {
        // Its sizes may be out of all proportion when it is not taken.
        Block then = plan(branch->then, known, nullptr, in_loop);
        planned.push_back(
            statement(If{branch->condition, std::move(then), plan(branch->otherwise, known, nullptr, in_loop)}));
      } else {
        planned.push_back(s);
      }
    }

    for (; !own.empty(); own.pop_back()) {
      const Workspace& workspace = own.back();
      if (workspace.slots.empty()) continue;
      // What is allocated alone lives until the call ends, so a loop uses one block again and again.
      const Allocate whole = in_loop ? Allocate{workspace.memory, Memory::Growing, program_.growing_blocks++}
                                     : Allocate{workspace.memory, Memory::Workspace};
      const Block opening = joined(workspace.measure(), {statement(whole)});
      planned.insert(planned.begin() + workspace.place, opening.begin(), opening.end());
    }
    return planned;
  }

 private:
  Program& program_;
  Lifetimes lifetimes_;
  size_t now_ = 0;
};

}  // namespace

void plan_memory(Program& program) { program.body = MemoryPlanner(program).plan(program.body, {}, nullptr, false); }

}  // namespace tenfold
