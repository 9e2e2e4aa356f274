#include "lower/gpu/spread.h"

#include <algorithm>
#include <utility>

#include "lower/gpu/kernel.h"
#include "lower/tasks.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// Loops that only store one constant, as those that clear a loop program's buffers do, may run in any order.
Statement parallel_if_fill(const Statement& s) {
  bool is_fill = as<For>(s) != nullptr;
  int stores = 0;
  Exprs loops;
  for_each_statement({s}, [&](const Statement& inner) {
    const auto* store = as<Store>(inner);
    is_fill &= store != nullptr ? ++stores == 1 && store->value.op() == Op::Const : as<For>(inner) || as<If>(inner);
    is_fill &= std::ranges::none_of(expressions_of(inner), [](const Expr& e) { return e->has_load; });
    if (const auto* loop = as<For>(inner); loop != nullptr && !loop->extent.is(1)) loops.push_back(loop->var);
    is_fill &= store == nullptr || std::ranges::all_of(loops, [&](const Expr& v) { return uses(store->index[0], v); });
  });
  if (!is_fill) return s;
  return rewrite_statements({s}, [](const Statement& inner) -> Block {
    const auto* loop = as<For>(inner);
    return {loop ? statement(For{loop->var, loop->extent, LoopKind::Parallel, loop->body}) : inner};
  })[0];
}

Block kernel_of(Block body, const Gpu& gpu) {
  if (body.empty()) return {};
  // Such threads tend to be few and long, so small blocks spread them over more multiprocessors.
  constexpr int64_t most_threads = 64;
  const Expr task = collapse_parallel_loops(body);
  const int64_t threads = std::clamp<int64_t>(task.extent()->high, 1, most_threads);
  const Expr block = axis(ceil_div(task.extent(), threads), "block"), number = block * threads + thread_index();
  body = guarded(number < task.extent(), joined({statement(Let{task, number})}, body));
  return make_kernel(block, threads, std::move(body), gpu);
}

}  // namespace

Block spread_over_threads(const Block& nest, const Gpu& gpu) {
  const Block statements = mapped(nest, parallel_if_fill);
  Block host, serial;
  for (auto s = statements.begin(); s != statements.end(); ++s) {
    if (!has_parallel_loop({s, statements.end()})) {
      serial.insert(serial.end(), s, statements.end());
      break;
    }
    if (const auto* local = as<Allocate>(*s)) {
      host.push_back(statement(Allocate{local->array, Memory::Workspace}));
      continue;
    }
    if (!has_parallel_loop({*s}) && !as<Let>(*s)) {
      serial.push_back(*s);
      continue;
    }
    host = joined(std::move(host), kernel_of(std::exchange(serial, {}), gpu));
    if (as_parallel({*s}) != nullptr) {
      host = joined(std::move(host), kernel_of({*s}, gpu));
    } else if (const auto* loop = as<For>(*s)) {
      host.push_back(statement(For{loop->var, loop->extent, LoopKind::Serial, spread_over_threads(loop->body, gpu)}));
    } else if (const auto* branch = as<If>(*s)) {
      host.push_back(statement(
          If{branch->condition, spread_over_threads(branch->then, gpu), spread_over_threads(branch->otherwise, gpu)}));
    } else {
      host.push_back(*s);
    }
  }
  return joined(std::move(host), kernel_of(std::move(serial), gpu));
}

}  // namespace tenfold
