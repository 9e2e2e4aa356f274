// Index arithmetic assumes that nothing overflows. That holds once every buffer's size is known not to.
#include <unordered_set>

#include "expr/walk.h"
#include "lower/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// More than any machine has, and so far below overflow that the sizes of all buffers can be added.
constexpr double most_bytes = 0x1p47;

/// A float that is at least as large as `size` and as each step in computing it.
Expr magnitude(const Expr& size, Substitution& known) {
  if (const auto found = known.find(size); found != known.end()) return found->second;
  const Op op = size.op();
  if (op != Op::Add && op != Op::Mul && op != Op::Div && op != Op::Max) return abs(cast(DType::Float64, size));
  Expr bound = magnitude(size.arg(0), known);
  for (const Expr& arg : std::span(size->args).subspan(op == Op::Div ? 2 : 1)) {
    bound = op == Op::Mul ? bound * magnitude(arg, known) : bound + magnitude(arg, known);
  }
  return known[size] = bound;
}

Block with_checks(const Block& block, std::unordered_set<Expr> checked, Substitution& known) {
  Block result;
  for (const Statement& s : block) {
    StatementNode node = *s;
    if (auto* loop = std::get_if<For>(&node)) loop->body = with_checks(loop->body, checked, known);
    if (auto* branch = std::get_if<If>(&node)) {
      for (Block* side : {&branch->then, &branch->otherwise}) *side = with_checks(*side, checked, known);
    }
    const auto* buffer = as<Allocate>(s);
    const bool is_new =
        buffer != nullptr && contains(std::array{Memory::Workspace, Memory::Output, Memory::Growing}, buffer->memory);
    if (is_new && checked.insert(buffer->array->shape[0]).second) {
      const Expr fits = magnitude(buffer->array->shape[0], known) * size_of(buffer->array->dtype) < most_bytes;
      if (!proven(fits)) result.push_back(statement(Assert{fits, "a tensor would be too large for any memory", {}}));
    }
    result.push_back(std::make_shared<const StatementNode>(std::move(node)));
  }
  return result;
}

}  // namespace

void check_sizes(Program& program) {
  Substitution known;
  program.body = with_checks(program.body, {}, known);
}

}  // namespace tenfold
