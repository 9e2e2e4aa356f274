#include "lower/gpu/multiply.h"

#include <algorithm>

#include "expr/print.h"
#include "expr/walk.h"
#include "lower/passes.h"
#include "support/fail.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold {
namespace {

/// The load, if `factor` only widens one of 16 bits.
Expr half_in(const Expr& factor) {
  const bool is_widened = factor.op() == Op::Cast && factor.dtype() == DType::Float32;
  return is_widened && factor.arg(0).op() == Op::Load && is_half(factor.arg(0).dtype()) ? factor.arg(0) : Expr();
}

/// Whether each eight elements along `inner` can be read at once.
bool lies_in_runs(const Expr& element, const Expr& inner) {
  constexpr int64_t run = Gpu::access_bytes / 2;
  const Expr lane = axis(run), index = substitute(element.arg(0), {{inner, axis(inner.extent() / run) * run + lane}});
  return aligned_run(index, lane, run) == run;
}

}  // namespace

Block write_multiply(const Compute& formula, const Iteration& iteration, const Expr& first) {
  const auto& [unit, rows, columns, depth] = *iteration.nest().tensorization;
  const auto refuse = [&, name = unit->name](std::string_view reason) {
    fail("cannot run stage '{}' on the unit {}: {}", iteration.nest().name, name, reason);
  };
  const Reducer& reducer = *formula.reducer;
  const Expr& value = formula.values[0];
  Exprs factors = value.op() == Op::Mul ? mapped(value->args, half_in) : Exprs(2);
  if (reducer.combined != Exprs{reducer.left[0] + reducer.right[0]} || !proven(formula.where) ||
      !factors[0].defined() || !factors[1].defined() || factors[0].dtype() != factors[1].dtype())
    refuse("it must sum the float32 products of two loads of float16, or of bfloat16");

  const int depth_level = iteration.nest().position_of(depth);  // The unit's threads are the loop before.
  const auto is_in_unit = [&](const Iteration::Guard& g) { return std::ranges::max(g.levels) >= depth_level - 1; };
  if (std::ranges::any_of(iteration.guards, is_in_unit) || iteration.levels[depth_level].var.extent() != depth.extent())
    refuse("its tiles must divide its axes; pad the factors with zeros");

  Multiply made{unit, first->array, first.arg(0)};
  made.row = axis(rows.extent(), "row");
  made.column = axis(columns.extent(), "column");
  made.depth = axis(depth.extent(), "depth");
  factors = Rewriter(iteration.values_with({{rows, made.row}, {columns, made.column}, {depth, made.depth}}))(factors);
  if (uses(factors[0], made.column)) std::swap(factors[0], factors[1]);
  if (uses(factors[0], made.column) || uses(factors[1], made.row))
    refuse("one factor must be the same in all columns, and the other in all rows");
  std::tie(made.left, made.right) = std::pair(factors[0], factors[1]);
  return {statement(made)};
}

void require_readable(const Multiply& multiply, const std::vector<ArrayRef>& shared, const Gpu& gpu) {
  const MultiplyUnit& unit = *multiply.unit;
  if (!unit.is_in(gpu)) fail("the target has no unit {}; cuda-sm{} has", unit.name, unit.first_capability);
  const Expr& depth = multiply.depth;
  for (const auto& [element, side] : {std::pair(multiply.left, multiply.row), {multiply.right, multiply.column}}) {
    const std::string& name = element->array->name;
    if (!contains(shared, element->array))
      fail("the unit {} reads only shared memory; compute '{}' at a loop outside its threads", unit.name, name);
    if (!lies_in_runs(element, depth) && !lies_in_runs(element, side))
      fail("the unit {} cannot read '{}' as it lies; it needs aligned runs of 8 elements", unit.name, name);
  }
}

}  // namespace tenfold
