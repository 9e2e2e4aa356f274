// A GPU's thread has no vector arithmetic, but one wide load or store moves several elements for the price of one.
// So a vector loop becomes wide loads into registers, an unrolled loop on those, and wide stores.
#include <bit>
#include <unordered_set>

#include "expr/index.h"
#include "expr/walk.h"
#include "lower/passes.h"
#include "support/lists.h"
#include "target/target.h"

namespace tenfold {
namespace {

using Arrays = std::unordered_set<ArrayRef>;

class Widener {
 public:
  Widener(const For& loop, const Arrays& registers)
      : lane_(loop.var), lanes_(loop.extent->high), registers_(registers), varying_{loop.var} {
    for_each_statement(loop.body, [&](const Statement& s) {
      if (const auto* let = as<Let>(s)) varying_.push_back(let->var);
      if (const auto* store = as<Store>(s)) stored_.push_back(store->array);
    });
  }

  Block widen(const Block& body) && {
    Block middle;
    for (auto s = body.begin(); s != body.end(); ++s) {
      if (const auto* let = as<Let>(*s)) {
        middle.push_back(statement(Let{let->var, with_wide_loads(let->value)}));
      } else if (const auto* store = as<Store>(*s)) {
        middle.push_back(
            with_wide_store({store->array, store->index, with_wide_loads(store->value)}, {s + 1, body.end()}));
      } else {
        middle.push_back(*s);
      }
    }
    before_.push_back(statement(For{lane_, lanes_, LoopKind::Unrolled, std::move(middle)}));
    return joined(std::move(before_), after_);
  }

 private:
  /// How many lanes one access can serve; 1 if they are not adjacent and aligned.
  int64_t width_of(const ArrayRef& array, const Expr& index) const {
    const Expr base = substitute(index, {{lane_, 0}});
    if (registers_.contains(array) || uses_any(base, varying_)) return 1;
    if (std::ranges::any_of(find_all({base}, Op::Load), [&](const Expr& e) { return contains(stored_, e->array); }))
      return 1;
    constexpr int most_lanes = 8;
    return aligned_run(index, lane_, std::min(most_lanes, Gpu::access_bytes / size_of(array->dtype)));
  }

  ArrayRef add_registers(const ArrayRef& like) {
    ArrayRef array = make_array(like->name, like->dtype, {lanes_});
    before_.push_back(statement(Allocate{array, Memory::Registers}));
    return array;
  }

  /// `to` and `from` are elements that depend on the lane.
  Block moves(const Expr& to, const Expr& from, int64_t width) const {
    Block block;
    for (int64_t first = 0; first < lanes_; first += width) {
      const Expr part = axis(width, "lane");
      Rewriter at(Substitution{{lane_, first + part}});
      block.push_back(
          statement(For{part, width, LoopKind::Vector, {statement(Store{to->array, at(to->args), at(from)})}}));
    }
    return block;
  }

  Expr with_wide_loads(const Expr& value) {
    Exprs masked;
    for (const Expr& e : find_all({value}, Op::Masked)) masked.push_back(e.arg(1));
    for (const Expr& e : subexpressions({value})) {
      const bool is_masked = e.op() == Op::Masked;
      const Expr &element = is_masked ? e.arg(1) : e, condition = is_masked ? e.arg(0) : boolean(true);
      if (element.op() != Op::Load || contains(masked, e) || loaded_.contains(e)) continue;
      // The only statement of a body reads each lane's element before it writes that.
      const bool may_change = contains(stored_, element->array) && stored_.size() > 1;
      const int64_t width = may_change || uses_any(condition, varying_) ? 1 : width_of(element->array, element.arg(0));
      if (width == 1) continue;
      loaded_[e] = load(add_registers(element->array), {lane_});
      before_ = joined(std::move(before_), guarded(condition, moves(loaded_[e], element, width)));
    }
    return substitute(value, loaded_);
  }

  Statement with_wide_store(const Store& store, const Block& later) {
    const auto reads_it = [&](const Expr& e) { return e->array == store.array; };
    const bool may_wait = std::ranges::count(stored_, store.array) == 1 &&
                          std::ranges::none_of(find_all(expressions_in(later), Op::Load), reads_it);
    const int64_t width = may_wait ? width_of(store.array, store.index[0]) : 1;
    if (width == 1) return statement(store);
    const ArrayRef results = add_registers(store.array);
    after_ = joined(std::move(after_), moves(load(store.array, store.index), load(results, {lane_}), width));
    return statement(Store{results, {lane_}, store.value});
  }

  Expr lane_;
  int64_t lanes_;
  const Arrays& registers_;
  Exprs varying_;
  std::vector<ArrayRef> stored_;
  Substitution loaded_;
  Block before_, after_;
};

Block widened(const For& loop, const Arrays& registers) {
  const If* guard = loop.body.size() == 1 ? as<If>(loop.body[0]) : nullptr;
  if (guard == nullptr || !guard->otherwise.empty() || uses(guard->condition, loop.var))
    return Widener(loop, registers).widen(loop.body);
  return guarded(guard->condition, widened({loop.var, loop.extent, loop.kind, guard->then}, registers));
}

}  // namespace

int64_t aligned_run(const Expr& index, const Expr& lane, int64_t most) {
  const Expr base = substitute(index, {{lane, 0}});
  if (lane.extent().is(1) || base + lane != index) return 1;
  auto width = static_cast<int64_t>(std::bit_floor<uint64_t>(most));
  while (width > 1 && !((lane.extent() % width).is(0) && proven(eq(base % width, 0)))) width /= 2;
  return width;
}

void widen_accesses(Program& program) {
  for (Kernel& kernel : program.kernels) {
    Arrays registers;
    kernel.body = rewrite_statements(kernel.body, [&](const Statement& s) -> Block {
      if (const auto* local = as<Allocate>(s); local != nullptr && local->memory == Memory::Registers)
        registers.insert(local->array);
      const auto* loop = as<For>(s);
      return loop != nullptr && loop->kind == LoopKind::Vector ? widened(*loop, registers) : Block{s};
    });
  }
}

}  // namespace tenfold
