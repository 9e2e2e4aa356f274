#include "lower/passes.h"

#include <algorithm>

#include "expr/math.h"
#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold {
namespace {

void for_each_body(Program& program, const std::function<Block(const Block&)>& rewrite) {
  program.body = rewrite(program.body);
  for (Kernel& kernel : program.kernels) kernel.body = rewrite(kernel.body);
}

void apply_rule(Program& program, const Rewriter::Rule& rule) {
  for_each_body(program, [&](const Block& body) {
    Rewriter rewriter(rule);
    return rewrite_expressions(body, std::ref(rewriter));
  });
}

Expr widen_half(const std::vector<DType>& converted, const Expr& e) {
  constexpr Op moves_bits[] = {Op::Const, Op::Var, Op::Load, Op::Bitcast, Op::Select, Op::Check, Op::Masked};
  const auto half = [](const Expr& part) { return is_half(part.dtype()); };
  if (contains(moves_bits, e.op()) || !(half(e) || std::ranges::any_of(e->args, half))) return e;

  const auto is_native = [&](const Expr& part) { return contains(converted, part.dtype()); };
  const Exprs args = mapped(e->args, [&](const Expr& arg) {
    if (is_native(arg)) return cast(DType::Float32, arg);
    return half(arg) ? half_bits_to_float(arg.dtype(), bitcast(DType::UInt16, arg)) : arg;
  });
  const Expr wide = e.op() == Op::Cast ? cast(half(e) ? DType::Float32 : e.dtype(), args[0]) : make(e.op(), args);
  if (is_native(e)) return cast(e.dtype(), wide);
  return half(e) ? bitcast(e.dtype(), float_to_half_bits(e.dtype(), wide)) : wide;
}

Block unrolled(const Statement& s) {
  const For* loop = as<For>(s);
  if (loop == nullptr || loop->kind != LoopKind::Unrolled) return {s};
  Block block;
  for (int64_t i = 0; i < loop->extent->high; ++i) {
    Rewriter at(Substitution{{loop->var, i}});
    // The copies share a block, also with what was under a guard that is now resolved, so each names its own values.
    for_each_statement(loop->body, [&](const Statement& inner) {
      if (const auto* let = as<Let>(inner)) at.replace(let->var, variable(let->var.dtype(), let->var->text));
    });
    block = joined(std::move(block), rewrite_expressions(loop->body, std::ref(at)));
  }
  return block;
}

}  // namespace

void widen_halves(Program& program, const std::vector<DType>& converted) {
  apply_rule(program, std::bind_front(widen_half, converted));
}

void expand_math(Program& program) { apply_rule(program, lower_math); }

void unroll_loops(Program& program) {
  for_each_body(program, [](const Block& body) { return rewrite_statements(body, unrolled); });
}

}  // namespace tenfold
