#include "lower/tasks.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold {
namespace {

bool makes_tasks(const For& loop) { return loop.kind == LoopKind::Parallel || loop.kind == LoopKind::Grid; }

}  // namespace

const For* as_parallel(const Block& block) {
  const For* loop = block.size() == 1 ? as<For>(block[0]) : nullptr;
  return loop != nullptr && makes_tasks(*loop) ? loop : nullptr;
}

bool has_parallel_loop(const Block& block) {
  return std::ranges::any_of(block, [](const Statement& s) {
    if (const auto* branch = as<If>(s)) return has_parallel_loop(branch->then) || has_parallel_loop(branch->otherwise);
    const auto* loop = as<For>(s);
    return loop != nullptr && loop->kind != LoopKind::Vector && (makes_tasks(*loop) || has_parallel_loop(loop->body));
  });
}

Expr collapse_parallel_loops(Block& body) {
  Exprs vars;
  Shape extents;
  Expr condition = boolean(true);
  while (const For* loop = as_parallel(body)) {
    if (uses_any(loop->extent, vars) || (loop->extent->has_load && !vars.empty())) break;
    vars.push_back(loop->var);
    extents.push_back(maximum(loop->extent, 0));
    body = Block(loop->body);
    const If* guard = body.size() == 1 ? as<If>(body[0]) : nullptr;
    if (guard != nullptr && guard->otherwise.empty() && !guard->condition->has_load) {
      condition = condition & guard->condition;
      body = Block(guard->then);
    }
  }
  Expr task = axis(product(extents), "task");
  const Index coordinates = unflatten_index(task, extents);
  Block lets;
  for (size_t i = 0; i < vars.size(); ++i) lets.push_back(statement(Let{vars[i], coordinates[i]}));
  body = joined(std::move(lets), guarded(condition, std::move(body)));
  return task;
}

}  // namespace tenfold
