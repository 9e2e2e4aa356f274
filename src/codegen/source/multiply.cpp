// The statements that only CUDA has: copies that run alone, and products on tensor cores.
#include <fmt/format.h>

#include "codegen/source/instructions.h"
#include "codegen/source/kernel.h"
#include "expr/walk.h"
#include "support/lists.h"
#include "target/multiply_unit.h"

namespace tenfold::source {
namespace {

constexpr std::string_view if_unit_runs_alone = "#ifdef __CUDA_ARCH_FEAT_SM90_ALL";

Expr element_at(const Multiply& m, const Expr& factor, const Expr& side, const Expr& depth) {
  return substitute(factor, {{m.row, side}, {m.column, side}, {m.depth, depth}});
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

void KernelPrinter::print_joint(const Await& await) {
  if (await.totals == nullptr) return line(fmt::format("await_copies<{}>();", await.unfinished));
  for_own_generation(fmt::format("await_products<{}>({});", await.unfinished, arrays_.at(await.totals)));
}

void KernelPrinter::for_own_generation(const std::string& statement) {
  line(std::string(if_unit_runs_alone));
  line(statement);
  line("#endif");
}

/// Later generations lack the unit that runs alone. Each warp then computes its own rows, into the same registers.
void KernelPrinter::print_joint(const Multiply& multiply) {
  if (!multiply.unit->runs_alone) return multiply_by_warps(multiply);
  line(std::string(if_unit_runs_alone));
  multiply_by_groups(multiply);
  line("#else");
  multiply_by_warps(multiply);
  line("#endif");
}

Expr KernelPrinter::open_unrolled(int64_t count, std::string name) {
  Expr var = axis(count, std::move(name));
  open_loop(var, count, LoopKind::Unrolled);
  return var;
}

void KernelPrinter::multiply_by_groups(const Multiply& m) {
  const MultiplyUnit& unit = *m.unit;
  line("begin_products();");
  const Expr depth = open_unrolled(m.depth.extent()->high / unit.depth, "k") * unit.depth;
  const Expr tile = open_unrolled(m.row.extent()->high / unit.rows, "tile");
  const auto described = [&](const Expr& factor, const Expr& side) {
    const auto offset = [&](const Expr& place) { return element_at(m, factor, place, 0).arg(0); };
    const bool spans_panels = !lies_along_depth(m, factor) && factor == m.right;
    const int64_t between_panels = spans_panels ? (offset(MultiplyUnit::panel) - offset(0))->high : 0;
    // The unit swizzles each address by itself.
    return fmt::format("describe(&{}[{}], {})", arrays_.at(factor->array),
                       value(element_at(m, factor, side, depth).arg(0)), between_panels * size_of(factor.dtype()));
  };
  const std::string sums = address_of(load(m.totals, {m.first + tile * (m.column.extent() / 2)}));
  const std::string left = described(m.left, tile * unit.rows), right = described(m.right, 0);
  line(fmt::format("start_product{}({}, {}, {});", form_of(m), sums, left, right));
  close_block();
  close_block();
  line("end_products();");
}

void KernelPrinter::multiply_by_warps(const Multiply& m) {
  // A load takes a square of this side as four quarters. Eight lanes name the lines of each, and these are their
  // places.
  constexpr int64_t side = 16;
  const Expr lane = thread_ % Gpu::warp, line_of_quarter = lane % 8, minor = lane / 8 % 2 * 8, major = lane / side * 8;
  const int64_t tiles = m.row.extent()->high / m.unit->rows, squares = m.column.extent()->high / side;
  const Expr depth = open_unrolled(m.depth.extent()->high / side, "k") * side;

  const auto load_squares = [&](const Expr& factor, int64_t count, int64_t apart, const Expr& across,
                                const Expr& deep) {
    const std::string name = identifiers_.fresh("fragments");
    line(fmt::format("uint {}[{}][4];", name, count));
    const bool along_depth = lies_along_depth(m, factor);
    const Expr square = open_unrolled(count, "square");
    const std::string address =
        address_of(element_at(m, factor, square * apart + across + (along_depth ? line_of_quarter : 0),
                              depth + deep + (along_depth ? 0 : line_of_quarter)));
    line(fmt::format("load_matrices<{}>({}[{}], {});", !along_depth, name, variables_[square], address));
    close_block();
    return name;
  };
  const Expr rows_before = thread_ % m.unit->threads() / Gpu::warp * side;
  const std::string left = load_squares(m.left, tiles, m.unit->rows, rows_before + minor, major);
  const std::string right = load_squares(m.right, squares, side, major, minor);

  const Expr tile = open_unrolled(tiles, "tile"), eight = open_unrolled(2 * squares, "eight");
  const std::string sums = address_of(load(m.totals, {m.first + (tile * 2 * squares + eight) * 4}));
  line(fmt::format("multiply_16x8x16<{0}>({1}, {2}[{3}], &{4}[{5} / 2][{5} % 2 * 2]);",
                   m.left.dtype() == DType::BFloat16, sums, left, variables_[tile], right, variables_[eight]));
  for (int loops = 0; loops < 3; ++loops) close_block();
}

}  // namespace tenfold::source
