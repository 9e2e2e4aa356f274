#include "lower/outline.h"

#include <algorithm>
#include <unordered_set>

#include "expr/index.h"
#include "expr/walk.h"
#include "loops/print.h"
#include "lower/tasks.h"
#include "runtime/abi.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// Gives each scratch buffer a place of its own, and returns their total size.
Expr place_scratch(Block& body) {
  Expr size = 0;
  body = rewrite_statements(body, [&](const Statement& s) -> Block {
    const auto* local = as<Allocate>(s);
    if (local == nullptr || local->memory != Memory::Scratch) return {s};
    const Expr place = std::exchange(size, size + round_up(size_in_bytes(*local->array), abi::alignment));
    return {statement(Allocate{local->array, Memory::Scratch, place})};
  });
  return size;
}

void find_parameters(Kernel& kernel) {
  std::unordered_set<const void*> known = {kernel.task.get()};
  const auto use_array = [&](const ArrayRef& array) {
    if (known.insert(array.get()).second) kernel.arrays.push_back(array);
  };
  for_each_statement(kernel.body, [&](const Statement& s) {
    if (const auto* loop = as<For>(s)) known.insert(loop->var.get());
    if (const auto* let = as<Let>(s)) known.insert(let->var.get());
    if (const auto* local = as<Allocate>(s)) known.insert(local->array.get());
    if (const auto* store = as<Store>(s)) use_array(store->array);
    if (const auto* hint = as<Prefetch>(s)) use_array(hint->array);
    if (const auto* multiply = as<Multiply>(s))
      known.insert({multiply->row.get(), multiply->column.get(), multiply->depth.get()});
    if (const auto* allreduce = as<Allreduce>(s)) {
      for (const Expr& operand : joined(allreduce->left, allreduce->right)) known.insert(operand.get());
    }
  });
  for (const Expr& e : subexpressions(expressions_in(kernel.body))) {
    if (e.op() == Op::Load) use_array(e->array);
    if (e.op() == Op::Var && known.insert(e.get()).second) kernel.scalars.push_back(e);
  }
}

}  // namespace

Block Outliner::outline(const Block& nest, const std::string& name, const Launch& cost) {
  if (nest.empty()) return {};
  if (as_parallel(nest) != nullptr || !has_parallel_loop(nest)) return {launch(nest, name, cost)};

  // Serial code around parallel loops stays in the entry function, and its buffers are shared by the threads.
  Block block;
  for (const Statement& s : nest) {
    const auto* loop = as<For>(s);
    if (const auto* local = as<Allocate>(s)) {
      block.push_back(statement(Allocate{local->array, Memory::Workspace}));
    } else if (as<Let>(s) != nullptr) {
      block.push_back(s);
    } else if (!has_parallel_loop({s}) || as_parallel({s}) != nullptr) {
      block.push_back(
          launch({s}, name, has_parallel_loop({s}) ? cost : Launch{.flops = 0, .bytes = 0, .step = cost.step}));
    } else if (loop != nullptr) {
      Launch share = cost;
      const Expr count = loop->extent->is_index && !loop->extent->has_load ? maximum(loop->extent, 1) : Expr(1);
      std::tie(share.flops, share.bytes) = std::pair(cost.flops / count, cost.bytes / count);
      block.push_back(statement(For{loop->var, loop->extent, LoopKind::Serial, outline(loop->body, name, share)}));
    } else {
      const If& branch = *as<If>(s);
      block.push_back(
          statement(If{branch.condition, outline(branch.then, name, cost), outline(branch.otherwise, name, cost)}));
    }
  }
  return block;
}

Statement Outliner::launch(Block body, const std::string& name, Launch cost) {
  Kernel kernel{.name = fmt::format("k{}_{}", kernels_.size(), name), .body = std::move(body)};
  kernel.task = collapse_parallel_loops(kernel.body);
  cost.scratch_bytes = place_scratch(kernel.body);
  find_parameters(kernel);
  cost.tasks = kernel.task.extent();
  cost.arrays = kernel.arrays;
  cost.scalars = kernel.scalars;

  // Code may rely on a parameter's bounds, as a GPU's does for the width of an index.
  std::string structure = structure_of(kernel);
  for (const Expr& scalar : kernel.scalars) structure += fmt::format("{} {} ", scalar->low, scalar->high);
  structure += fmt::to_string(kernel.task->high);
  const auto [entry, is_new] = by_structure_.try_emplace(std::move(structure), kernels_.size());
  if (is_new) kernels_.push_back(std::move(kernel));
  cost.kernel = entry->second;
  return statement(std::move(cost));
}

}  // namespace tenfold
