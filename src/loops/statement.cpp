#include "loops/statement.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "expr/index.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

/// Calls the functions on each expression, array and inner block of a statement, which they may change unless it is
/// const. This is the one place that knows the fields of every kind.
template <class Kind, class OnExpr, class OnArray, class OnBlock>
void visit_fields(Kind& s, const OnExpr& expr, const OnArray& array, const OnBlock& block) {
  const auto exprs = [&](auto& list) { std::ranges::for_each(list, expr); };
  using K = std::remove_const_t<Kind>;
  if constexpr (std::is_same_v<K, For>) {
    expr(s.var), expr(s.extent), block(s.body);
  } else if constexpr (std::is_same_v<K, If>) {
    expr(s.condition), block(s.then), block(s.otherwise);
  } else if constexpr (std::is_same_v<K, Break>) {
    expr(s.condition);
  } else if constexpr (std::is_same_v<K, Let>) {
    expr(s.value), expr(s.var);
  } else if constexpr (std::is_same_v<K, Store>) {
    array(s.array), exprs(s.index), expr(s.value);
  } else if constexpr (std::is_same_v<K, Assert>) {
    expr(s.condition), exprs(s.details);
  } else if constexpr (std::is_same_v<K, Prefetch>) {
    array(s.array), exprs(s.index);
  } else if constexpr (std::is_same_v<K, Allreduce>) {
    std::ranges::for_each(s.totals, array);
    exprs(s.left), exprs(s.right), exprs(s.combined);
  } else if constexpr (std::is_same_v<K, Copy>) {
    expr(s.to), expr(s.from), expr(s.condition);
  } else if constexpr (std::is_same_v<K, Multiply>) {
    array(s.totals), expr(s.first), expr(s.left), expr(s.right), expr(s.row), expr(s.column), expr(s.depth);
  } else if constexpr (std::is_same_v<K, Allocate>) {
    array(s.array), exprs(s.output_shape);
    if (s.place.defined()) expr(s.place);
    if (s.parent) array(s.parent);
  } else if constexpr (std::is_same_v<K, Launch>) {
    std::ranges::for_each(s.arrays, array);
    exprs(s.scalars), expr(s.tasks), expr(s.scratch_bytes), expr(s.flops), expr(s.bytes);
  } else {
    static_assert(std::is_same_v<K, Barrier> || std::is_same_v<K, Await>);
  }
}

constexpr auto ignore = [](const auto&) {};

void append(Block& block, const Block& more) { block.insert(block.end(), more.begin(), more.end()); }

}  // namespace

std::string_view name_of(LoopKind kind) {
  constexpr std::string_view names[] = {"serial", "parallel", "unrolled", "vectorized", "grid", "threads"};
  return names[static_cast<int>(kind)];
}

int64_t Allreduce::exchanged() const {
  // So that a block of 256 threads needs at most 16 KB for them.
  constexpr int64_t most_bytes = 64;
  int64_t bytes = 0;
  for (const ArrayRef& total : totals) bytes += size_of(total->dtype);
  const int64_t most = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most_bytes / bytes, 1)));
  return width * stride > 256 ? 1 : std::gcd(totals[0]->shape[0]->high, most);
}

std::map<std::pair<size_t, DType>, int64_t> exchanged_elements(const std::vector<Allreduce>& allreduces) {
  std::map<std::pair<size_t, DType>, int64_t> counts;
  for (const Allreduce& allreduce : allreduces) {
    for (size_t i = 0; i < allreduce.totals.size(); ++i) {
      int64_t& count = counts[{i, allreduce.totals[i]->dtype}];
      count = std::max(count, allreduce.exchanged());
    }
  }
  return counts;
}

ArrayRef make_array(std::string name, DType dtype, Shape shape) {
  return std::make_shared<const Array>(Array{std::move(name), dtype, std::move(shape)});
}

Expr size_in_bytes(const Array& array) { return product(array.shape) * size_of(array.dtype); }

Block guarded(const Expr& condition, Block body) {
  if (condition.is(0) || body.empty()) return {};
  return proven(condition) ? std::move(body) : Block{statement(If{condition, std::move(body), {}})};
}

void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visitor) {
  const auto enter = [&](const Block& inner) { for_each_statement(inner, visitor); };
  for (const Statement& s : block) {
    visitor(s);
    match(s->kind(), [&](const auto& kind) { visit_fields(kind, ignore, ignore, enter); });
  }
}

Exprs expressions_of(const Statement& s) {
  Exprs found;
  const auto note = [&](const Expr& e) { found.push_back(e); };
  match(s->kind(), [&](const auto& kind) { visit_fields(kind, note, ignore, ignore); });
  return found;
}

Exprs expressions_in(const Block& block) {
  Exprs found;
  for_each_statement(block, [&](const Statement& s) { found = joined(std::move(found), expressions_of(s)); });
  return found;
}

Block rewrite_statements(const Block& block, const std::function<Block(const Statement&)>& rule) {
  const auto enter = [&](Block& inner) { inner = rewrite_statements(inner, rule); };
  Block result;
  for (const Statement& s : block) {
    match(s->kind(), [&](auto kind) {
      visit_fields(kind, ignore, ignore, enter);
      append(result, rule(statement(std::move(kind))));
    });
  }
  return result;
}

Block rewrite_expressions(const Block& block, const std::function<Expr(const Expr&)>& expression,
                          const std::function<ArrayRef(const ArrayRef&)>& array) {
  const auto on_expr = [&](Expr& e) { e = expression(e); };
  const auto on_array = [&](ArrayRef& a) { a = array ? array(a) : a; };
  const auto enter = [&](Block& inner) { inner = rewrite_expressions(inner, expression, array); };
  Block result;
  for (const Statement& s : block) {
    const If* branch = as<If>(s);
    if (const auto taken = branch ? expression(branch->condition).as_int() : std::nullopt) {
      append(result, rewrite_expressions(*taken != 0 ? branch->then : branch->otherwise, expression, array));
      continue;
    }
    match(s->kind(), [&](auto kind) {
      visit_fields(kind, on_expr, on_array, enter);
      result.push_back(statement(std::move(kind)));
    });
  }
  return result;
}

}  // namespace tenfold
