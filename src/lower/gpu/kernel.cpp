#include "lower/gpu/kernel.h"

#include <algorithm>
#include <unordered_map>

#include "expr/index.h"
#include "expr/print.h"
#include "lower/gpu/barriers.h"
#include "lower/gpu/multiply.h"
#include "lower/gpu/pipeline.h"
#include "support/fail.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold {
namespace {

/// Names the digits of `number`, the least significant first.
Block name_digits(const Exprs& vars, const Expr& number, bool wraps) {
  Block lets;
  Expr rest = number;
  for (const Expr& var : vars) {
    if (!var.extent().is(1))
      lets.push_back(statement(Let{var, var == vars.back() && !wraps ? rest : rest % var.extent()}));
    rest = rest / var.extent();
  }
  return lets;
}

/// `block` where `condition` is known to hold.
Block assuming(const Expr& condition, const Block& block) {
  const Exprs facts = conjuncts(condition);
  Rewriter knowing(pair_up(facts, Exprs(facts.size(), boolean(true))));
  return rewrite_expressions(block, std::ref(knowing));
}

/// A vector loop with a guard gets a copy without it, for where all lanes exist, whose accesses can be wide.
Block free_whole_vectors(const Statement& s) {
  const For* loop = as<For>(s);
  const If* guard = loop && loop->kind == LoopKind::Vector && !loop->body.empty() ? as<If>(loop->body.back()) : nullptr;
  if (guard == nullptr || !guard->otherwise.empty() || guard->condition->has_load) return {s};
  const Expr &lane = loop->var, &condition = guard->condition;
  const auto is_monotonic = [&](const Expr& test) {
    return !uses(test, lane) || (test.op() == Op::Lt && linear_in(test.arg(0) - test.arg(1), lane));
  };
  const auto decides = [&](const Statement& inner) { return as<Let>(inner) && uses(condition, as<Let>(inner)->var); };
  if (!std::ranges::all_of(conjuncts(condition), is_monotonic) || std::ranges::any_of(loop->body, decides)) return {s};
  const Expr all = substitute(condition, {{lane, 0}}) & substitute(condition, {{lane, loop->extent - 1}});
  if (all.is(0)) return {s};

  const auto has_effect = [&](const Statement& inner) {
    const auto* branch = as<If>(inner);
    return as<Let>(inner) ? as<Let>(inner)->value->has_check
                          : branch == nullptr || branch->condition != condition || !branch->otherwise.empty();
  };
  const bool has_rest = uses(condition, lane) || std::ranges::any_of(loop->body, has_effect);
  return {statement(If{all, assuming(condition, {s}), has_rest ? Block{s} : Block()})};
}

/// Guards repeat at each of their loops, and bound loops leave nothing between them.
Block assume_condition(const Statement& s) {
  const If* branch = as<If>(s);
  if (branch == nullptr || branch->condition->has_load) return {s};
  return {statement(If{branch->condition, assuming(branch->condition, branch->then), branch->otherwise})};
}

/// Gives each thread's scratch buffers their memory, and returns the allocations that the host must make.
Block place_scratch(Block& body, const Expr& thread, const Expr& threads) {
  constexpr int64_t most_private_bytes = 2048;  // A GPU sets this aside for every thread that it can hold.
  std::vector<ArrayRef> reduced;
  for (const Allreduce& allreduce : all_of_kind<Allreduce>(body))
    reduced = joined(std::move(reduced), allreduce.totals);

  Block allocations;
  std::unordered_map<ArrayRef, ArrayRef> shares;
  body = rewrite_statements(body, [&](const Statement& s) -> Block {
    const auto* local = as<Allocate>(s);
    if (local == nullptr || local->memory != Memory::Scratch) return {s};
    const Array& array = *local->array;
    if (const auto bytes = size_in_bytes(array).as_int(); bytes && *bytes <= most_private_bytes)
      return {statement(Allocate{local->array, Memory::Registers})};
    if (contains(reduced, local->array)) {
      fail(
          "each thread would hold {} partial results, which is too many to combine across threads; move the loops of "
          "the result outside those of the reduction",
          array.shape[0]);
    }
    const auto [share, is_new] =
        shares.try_emplace(local->array, make_array(array.name, array.dtype, {threads * array.shape[0]}));
    if (is_new) allocations.push_back(statement(Allocate{share->second, Memory::Workspace}));
    return {};
  });
  if (shares.empty()) return {};

  // The threads' elements take turns, so that neighbours that work in step read neighbouring places.
  Rewriter moved([&](const Expr& e) {
    return e.op() == Op::Load && shares.contains(e->array) ? load(shares[e->array], {e.arg(0) * threads + thread}) : e;
  });
  body = rewrite_statements(rewrite_expressions(body, std::ref(moved)), [&](const Statement& s) -> Block {
    const auto* store = as<Store>(s);
    if (store == nullptr || !shares.contains(store->array)) return {s};
    return {statement(Store{shares[store->array], {store->index[0] * threads + thread}, store->value})};
  });
  return allocations;
}

/// Takes the allocations of shared memory out of `body`.
std::vector<ArrayRef> take_shared(Block& body) {
  std::vector<ArrayRef> shared;
  body = rewrite_statements(body, [&](const Statement& s) -> Block {
    const auto* local = as<Allocate>(s);
    if (local == nullptr || local->memory != Memory::Shared) return {s};
    add_unique(shared, local->array);
    return {};
  });
  return shared;
}

void require_room(const std::vector<ArrayRef>& shared, const Block& body, int64_t threads, const Gpu& gpu) {
  int64_t bytes = 0;
  for (const auto& [total, count] : exchanged_elements(all_of_kind<Allreduce>(body)))
    bytes += count * threads * size_of(total.second);
  for (const ArrayRef& array : shared) {
    const auto size = round_up(size_in_bytes(*array), Gpu::access_bytes).as_int();
    if (!size) {
      fail(
          "'{}' is in shared memory, so its size must have a constant bound, but it holds {} elements; split its "
          "reader's loops, and compute it further in",
          array->name, array->shape[0]);
    }
    bytes += *size;
  }
  if (bytes > gpu.shared_bytes) {
    fail("a block needs {} bytes of shared memory, but has {}; use smaller tiles or fewer threads", bytes,
         gpu.shared_bytes);
  }
}

}  // namespace

Block make_kernel(const Expr& block, int64_t threads, Block body, const Gpu& gpu,
                  const std::unordered_map<Expr, int64_t>& buffers) {
  const Expr thread = axis(threads, "thread");
  Rewriter numbered(Substitution{{thread_index(), threads == 1 ? Expr(0) : thread}});
  body = rewrite_statements(rewrite_expressions(body, std::ref(numbered)), [](const Statement& s) -> Block {
    const auto* loop = as<For>(s);
    if (loop != nullptr && loop->kind == LoopKind::Parallel)
      return {statement(For{loop->var, loop->extent, LoopKind::Serial, loop->body})};
    return as<Prefetch>(s) ? Block() : free_whole_vectors(s);
  });
  body = rewrite_statements(body, assume_condition);
  const Block allocations = place_scratch(body, block * threads + thread, block.extent() * threads);

  std::vector<ArrayRef> shared = take_shared(body);
  for (const Multiply& multiply : all_of_kind<Multiply>(body)) require_readable(multiply, shared, gpu);
  if (!shared.empty()) body = pipeline_loops(drop_idle_barriers(body, shared), shared, buffers, gpu);
  require_room(shared, body, threads, gpu);
  body = joined(mapped(shared, [](const ArrayRef& array) { return statement(Allocate{array, Memory::Shared}); }), body);

  const Statement all_threads = statement(For{thread, threads, LoopKind::Threads, std::move(body)});
  return joined(allocations, {statement(For{block, block.extent(), LoopKind::Grid, {all_threads}})});
}

void GpuKernel::add(const Iteration& iteration) {
  const auto vars = [&](LoopKind kind) {
    return mapped(iteration.bound_levels(kind), [](const auto& l) { return l.var; });
  };
  blocks_ = joined(std::move(blocks_), vars(LoopKind::Grid));
  if (const Exprs own = vars(LoopKind::Threads); !own.empty()) threads_.push_back(own);
  for (const Iteration::Level& level : iteration.levels) {
    if (level.buffers > 1) buffers_[level.var] = level.buffers;
  }
}

Block GpuKernel::finish(const Block& body, const Gpu& gpu) const {
  if (body.empty()) return {};
  const Expr block = axis(product(mapped(blocks_, [](const Expr& var) { return maximum(var.extent(), 0); })), "block");
  Block lets = name_digits(blocks_, block, false);
  int64_t threads = 1, multiple = 1;
  for (const Exprs& vars : threads_) {
    lets = joined(std::move(lets), name_digits(vars, thread_index(), true));
    threads = std::max(threads, product(extents_of(vars))->high);
  }
  for (const Allreduce& allreduce : all_of_kind<Allreduce>(body))
    multiple = std::max({multiple, allreduce.width * allreduce.stride, int64_t{Gpu::warp}});
  if (!all_of_kind<Multiply>(body).empty()) multiple = std::max<int64_t>(multiple, Gpu::warp);
  return make_kernel(block, (threads + multiple - 1) / multiple * multiple, joined(lets, converge(body)), gpu,
                     buffers_);
}

}  // namespace tenfold
