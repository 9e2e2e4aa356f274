#include "lower/gpu/pipeline.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "lower/gpu/barriers.h"
#include "lower/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// The store as a copy that needs no registers, if it stores a load or else zeros. `lane` is the variable of its vector
/// loop.
std::optional<Copy> as_copy(const Store& store, const Expr& lane) {
  Expr source = store.value, condition = boolean(true);
  while (source.op() == Op::Masked || (source.op() == Op::Select && source.arg(2) == constant(source.dtype(), 0))) {
    if (source.op() == Op::Select) condition = condition & source.arg(0);
    source = Expr(source.arg(1));
  }
  const int64_t count = lane.extent()->high, bytes = count * size_of(source.dtype());
  if (source.op() != Op::Load || store.value->has_check || bytes < Gpu::least_copied_bytes || bytes > Gpu::access_bytes)
    return {};
  if (uses(condition, lane) || aligned_run(store.index[0], lane, count) < count ||
      aligned_run(source.arg(0), lane, count) < count)
    return {};
  Rewriter first(Substitution{{lane, 0}});
  return Copy{first(load(store.array, store.index)), first(source), condition, count};
}

/// Statements that fill shared memory, cut in two at the registers that each value passes through.
struct Staging {
  const std::vector<ArrayRef>& shared;
  bool may_copy;  ///< Whether a value may go straight to shared memory, and so has only the first part.
  Block allocations, fetch, commit;
  int64_t bytes = 0;
  bool copies = false;

  /// Fails unless the statements only store, in loops of constant extent. `loops` are those around them.
  bool add(const Block& block, const Exprs& loops) {
    return std::ranges::all_of(block, [&](const Statement& s) { return add_copy(s) || add(s, loops); });
  }

  bool add_copy(const Statement& s) {
    const auto* loop = as<For>(s);
    const bool is_vector = loop != nullptr && loop->kind == LoopKind::Vector && loop->body.size() == 1;
    const auto* store = as<Store>(is_vector ? loop->body[0] : s);
    if (!may_copy || store == nullptr || !contains(shared, store->array)) return false;
    const auto copy = as_copy(*store, is_vector ? loop->var : axis(1));
    if (copy) fetch.push_back(statement(*copy));
    copies |= copy.has_value();
    return copy.has_value();
  }

  bool add(const Statement& s, const Exprs& loops) {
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
    // Single elements in a vector loop do better as one wide load.
    Staging inner{shared, may_copy && (loop == nullptr || loop->kind != LoopKind::Vector)};
    if (!(loop ? inner.add(loop->body, joined(loops, {loop->var})) : inner.add(branch->then, loops))) return false;
    const auto around = [&](const Block& body) {
      if (loop == nullptr) return guarded(branch->condition, body);
      return body.empty() ? body : Block{statement(For{loop->var, loop->extent, loop->kind, body})};
    };
    allocations = joined(std::move(allocations), inner.allocations);
    fetch = joined(std::move(fetch), around(inner.fetch));
    commit = joined(std::move(commit), around(inner.commit));
    bytes += inner.bytes;
    copies |= inner.copies;
    return true;
  }
};

class Pipeline {
 public:
  /// The loop's body fills the arrays, as `staging` has it, and after a barrier does `work` and ends with another.
  Pipeline(const For& loop, const Staging& staging, const std::vector<ArrayRef>& filled, int64_t buffers)
      : loop_(loop), staging_(staging), buffers_(buffers) {
    for (const ArrayRef& array : filled)
      enlarged[array] = make_array(array->name, array->dtype, {part_of(array) * buffers});
  }

  Block write(Block work) const {
    const Statement barrier = work.back();
    work.pop_back();
    const int64_t ahead = std::max<int64_t>(buffers_ - 1, 1);
    const auto copies_done = [&](int64_t but) { return staging_.copies ? Block{statement(Await{but})} : Block(); };

    Block start = staging_.allocations;
    for (int64_t step = 0; step < ahead; ++step)
      start = joined(joined(start, step > 0 ? copies_done(step) : Block()), at(step, fill()));

    const Expr later = loop_.var + ahead;
    Block body = joined(at(later, staging_.fetch), at(loop_.var, work, false));
    if (buffers_ == 1) body.push_back(barrier);
    // The wait for a step ends the one before it. PoCL miscompiles a loop that goes on after its last barrier.
    const Block ready = joined(copies_done(ahead - 1), {barrier});
    body = joined(joined(body, at(later, staging_.commit)), ready);
    return joined(joined(start, ready), {statement(For{loop_.var, loop_.extent, loop_.kind, body})});
  }

  std::unordered_map<ArrayRef, ArrayRef> enlarged;

 private:
  static Expr part_of(const ArrayRef& array) {
    return round_up(array->shape[0], Gpu::access_bytes / size_of(array->dtype));
  }

  Block fill() const { return joined(staging_.fetch, staging_.commit); }

  /// The statements for one step, on that step's part of each array.
  Block at(const Expr& step, const Block& block, bool may_be_past_end = true) const {
    const auto moved = [&](const Expr& e) {
      const auto found = e.op() == Op::Load ? enlarged.find(e->array) : enlarged.end();
      return found == enlarged.end() ? e : load(found->second, {step % buffers_ * part_of(e->array) + e.arg(0)});
    };
    Rewriter rewriter(Substitution{{loop_.var, step}}, moved);
    const Block result = rewrite_statements(rewrite_expressions(block, std::ref(rewriter)), [&](const Statement& s) {
      const auto* store = as<Store>(s);
      if (store == nullptr) return Block{s};
      const Expr element = moved(load(store->array, store->index));
      return Block{statement(Store{element->array, element->args, store->value})};
    });
    return may_be_past_end ? guarded(step < loop_.extent, result) : result;
  }

  const For& loop_;
  const Staging& staging_;
  int64_t buffers_;
};

}  // namespace

Block pipeline_loops(const Block& body, std::vector<ArrayRef>& shared, const std::unordered_map<Expr, int64_t>& buffers,
                     const Gpu& gpu) {
  constexpr int64_t most_bytes = 128;  // A quarter of the registers that a thread can have at full occupancy.
  const auto is_barrier = [](const Statement& s) { return as<Barrier>(s) != nullptr; };
  return rewrite_statements(body, [&](const Statement& s) -> Block {
    const auto* loop = as<For>(s);
    if (loop == nullptr || loop->kind != LoopKind::Serial || loop->extent->has_load) return {s};
    const auto barrier = std::ranges::find_if(loop->body, is_barrier);
    if (barrier == loop->body.end() || barrier + 1 == loop->body.end() || !is_barrier(loop->body.back())) return {s};

    const int64_t count = buffers.contains(loop->var) ? std::min(buffers.at(loop->var), loop->extent->high) : 1;
    const Block fill(loop->body.begin(), barrier), work(barrier + 1, loop->body.end());
    const SharedAccesses filling(fill, shared);
    Staging staging{shared, count > 1 && gpu.copies_alone()};
    // A fill reads only buffers that were complete before the loop, so it gives the same values at any time.
    if (!staging.add(fill, {}) || staging.bytes > most_bytes || !filling.read.empty() ||
        SharedAccesses(work, shared).disturbs(filling))
      return {s};
    const Pipeline pipeline(*loop, staging, filling.written, count);
    for (const ArrayRef& array : filling.written) shared[position(shared, array)] = pipeline.enlarged.at(array);
    return pipeline.write(work);
  });
}

}  // namespace tenfold
