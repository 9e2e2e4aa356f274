// A select on the index of a lane, as in a border or a concatenation, costs masks and branches in every vector. Most
// vectors lie wholly on one side, so they get a copy of the body in which that is decided.
#include "expr/index.h"
#include "expr/walk.h"
#include "lower/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// A shorter loop has too little between its borders.
constexpr int64_t fewest_vectors = 6;

/// The value that a comparison of indices typically has in the middle half of `loop`, if it has one.
std::optional<bool> usual_value(const Expr& comparison, const For& loop, const Expr& lane) {
  const Expr difference = comparison.arg(0) - comparison.arg(1);
  const auto is_known = [&](const Expr& var) { return var == loop.var || var == lane || var->estimate > 0; };
  if (!difference->is_index || difference->has_load || !uses(difference, lane) || !linear_in(difference, lane) ||
      !std::ranges::all_of(find_all({difference}, Op::Var), is_known))
    return std::nullopt;
  const auto holds_at = [&](int64_t quarter) {
    return estimate(substitute(difference, {{loop.var, estimate(loop.extent) * quarter / 4}, {lane, 0}})) < 0;
  };
  return holds_at(1) == holds_at(3) ? std::optional(holds_at(1)) : std::nullopt;
}

Block with_interior(const Statement& s) {
  const For* loop = as<For>(s);
  const For* vector = loop != nullptr && loop->body.size() == 1 ? as<For>(loop->body[0]) : nullptr;
  if (vector == nullptr || vector->kind != LoopKind::Vector || loop->kind != LoopKind::Serial ||
      !loop->extent->is_index || estimate(loop->extent) < fewest_vectors)
    return {s};

  const Exprs expressions = expressions_in(vector->body);
  Substitution decided;
  Expr is_interior = boolean(true);
  for (const Expr& comparison : find_all(expressions, Op::Lt)) {
    const auto usual = comparison.arg(0)->is_index ? usual_value(comparison, *loop, vector->var) : std::nullopt;
    if (!usual) continue;
    decided[comparison] = boolean(*usual);
    for (const Expr& end : {Expr(0), vector->extent - 1})
      is_interior = is_interior & substitute(*usual ? comparison : !comparison, {{vector->var, end}});
  }
  const auto is_decided = [&](const Expr& choice) {
    return choice.arg(1)->has_load && choice.arg(2)->has_load && decided.contains(choice.arg(0));
  };
  if (std::ranges::none_of(find_all(expressions, Op::Select), is_decided)) return {s};
  const If either{is_interior, rewrite_expressions(loop->body, Rewriter(std::move(decided))), loop->body};
  return {statement(For{loop->var, loop->extent, loop->kind, {statement(either)}})};
}

}  // namespace

void specialize_interiors(Program& program) {
  for (Kernel& kernel : program.kernels) kernel.body = rewrite_statements(kernel.body, with_interior);
}

}  // namespace tenfold
