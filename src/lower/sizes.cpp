// Index arithmetic assumes that nothing overflows. That holds once every buffer's size is known not to.
#include <unordered_set>

#include "expr/magnitude.h"
#include "lower/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

Block with_checks(const Block& block, std::unordered_set<Expr> checked) {
  Block result;
  for (const Statement& s : block) {
    StatementNode node = *s;
    if (auto* loop = std::get_if<For>(&node)) loop->body = with_checks(loop->body, checked);
    if (auto* branch = std::get_if<If>(&node)) {
      for (Block* side : {&branch->then, &branch->otherwise}) *side = with_checks(*side, checked);
    }
    const auto* buffer = as<Allocate>(s);
    const bool is_new =
        buffer != nullptr && contains(std::array{Memory::Workspace, Memory::Output, Memory::Growing}, buffer->memory);
    if (is_new && checked.insert(buffer->array->shape[0]).second) {
      const Expr fits = fits_in_memory(*buffer->array);
      if (!proven(fits)) result.push_back(statement(Assert{fits, "a tensor would be too large for any memory", {}}));
    }
    result.push_back(std::make_shared<const StatementNode>(std::move(node)));
  }
  return result;
}

}  // namespace

void check_sizes(Program& program) { program.body = with_checks(program.body, {}); }

}  // namespace tenfold
