// The statements that only CUDA has: copies that run alone, and products on tensor cores.
#include <fmt/format.h>

#include "codegen/source/kernel.h"
#include "expr/walk.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold::source {
namespace {

Expr element_at(const Multiply& m, const Expr& factor, const Expr& side, const Expr& depth) {
  return substitute(factor, {{m.row, side}, {m.column, side}, {m.depth, depth}});
}

bool lies_along_depth(const Multiply& m, const Expr& factor) {
  const auto at = [&](int64_t k) { return substitute(factor.arg(0), {{m.depth, k}}); };
  return (at(1) - at(0)).is(1);
}

}  // namespace

/// A swizzle repeats after eight lines. Whole periods are added outside it, which leaves the rest the same in each
/// step.
std::string KernelPrinter::address_of(const Expr& element) {
  const Expr& index = element.arg(0);
  Expr periods = 0;
  for (const Expr& term : contains(factors_, element->array) && index.op() == Op::Add ? index->args : Exprs()) {
    if ((term % (8 * MultiplyUnit::panel)).is(0)) periods = periods + term;
  }
  const std::string address = "&" + subscript(element->array, value(index - periods));
  return periods.is(0) ? address : fmt::format("{} + ({})", address, value(periods));
}

void KernelPrinter::print_joint(const Copy& copy) {
  const std::string to = address_of(copy.to), from = address_of(copy.from), exists = value(copy.condition);
  line(fmt::format("start_copy<{}>({}, {}, {});", copy.count * size_of(copy.to.dtype()), to, from, exists));
}

void KernelPrinter::print_joint(const Await& await) { line(fmt::format("await_copies<{}>();", await.unfinished)); }

Expr KernelPrinter::open_unrolled(int64_t count, std::string name) {
  Expr var = axis(count, std::move(name));
  open_loop(var, count, LoopKind::Unrolled);
  return var;
}

void KernelPrinter::print_joint(const Multiply& m) {
  // A load takes a square of this side as four quarters. Eight lanes name the lines of each, and these are their
  // places.
  constexpr int64_t side = 16;
  const Expr lane = thread_ % Gpu::warp, line_of_quarter = lane % 8, minor = lane / 8 % 2 * 8, major = lane / side * 8;
  const int64_t tiles = m.row.extent()->high / side, squares = m.column.extent()->high / side;
  const Expr depth = open_unrolled(m.depth.extent()->high / side, "k") * side;

  const auto load_squares = [&](const Expr& factor, int64_t count, const Expr& across, const Expr& deep) {
    const std::string name = identifiers_.fresh("fragments");
    line(fmt::format("uint {}[{}][4];", name, count));
    const bool along_depth = lies_along_depth(m, factor);
    const Expr square = open_unrolled(count, "square");
    const std::string address =
        address_of(element_at(m, factor, square * side + across + (along_depth ? line_of_quarter : 0),
                              depth + deep + (along_depth ? 0 : line_of_quarter)));
    line(fmt::format("load_matrices<{}>({}[{}], {});", !along_depth, name, variables_[square], address));
    close_block();
    return name;
  };
  const std::string left = load_squares(m.left, tiles, minor, major);
  const std::string right = load_squares(m.right, squares, major, minor);

  const Expr tile = open_unrolled(tiles, "tile"), eight = open_unrolled(2 * squares, "eight");
  const std::string sums = address_of(load(m.totals, {m.first + (tile * 2 * squares + eight) * 4}));
  line(fmt::format("multiply_16x8x16<{0}>({1}, {2}[{3}], &{4}[{5} / 2][{5} % 2 * 2]);",
                   m.left.dtype() == DType::BFloat16, sums, left, variables_[tile], right, variables_[eight]));
  for (int loops = 0; loops < 3; ++loops) close_block();
}

}  // namespace tenfold::source
