// What a node costs and how it can fuse, derived from its formulas. A library node counts as its default expansion.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace tenfold {

/// Each class is harder to fuse than those before it. A library node has the last class among its primitives.
enum class FusionClass : uint8_t {
  Elementwise,  ///< Reads each input at the position that it writes.
  Broadcast,    ///< The same, but some inputs repeat along some axes.
  Injective,    ///< Reads at any other positions, such as those of a transpose, a slice or a gather.
  Reduction,
  Contraction,  ///< A sum of products of two different operands.
  Opaque,       ///< Has no formula for one element: scatters, loop programs, control flow, inputs and constants.
};

std::string_view name_of(FusionClass fusion_class);
FusionClass fusion_class(const Compute& formula);
FusionClass fusion_class(const Node& node);

/// The operations that compute `values` once. Shared ones count once, and a multiply-add as two. Loads, arithmetic on
/// indices, and selects between values by index are free. A math function counts as one, as it is written; apply
/// `lower_math` first to weigh it by its instructions.
int64_t operation_count(const Exprs& values);

/// Whether a reduction only stands in for its `init` where that proves unusable: one condition on the same data
/// chooses between them. Its loops are skipped where that holds for no element, which is taken to be the rule.
bool is_fallback(const Compute& formula);
/// The expressions that each point of a formula evaluates as a rule.
Exprs usual_work(const Compute& formula);

/// The short axes of a map or a fallback that choose between parts of its formula. Unrolling them folds the selects
/// away, so all their points together evaluate the formula once.
Exprs selected_axes(const Compute& formula);

/// Operations in all, as an expression in dimensions. A loop whose extent varies counts with its mean extent, and an
/// `if` with its dearer branch.
Expr flops(const Compute& formula);
Expr flops(const Node& node);
Expr flops(const Graph& graph);

/// The bytes that a node must read and write, each once. Of a table that it gathers from, only those rows count.
Expr bytes_moved(const Node& node);
/// The sum over the nodes: the traffic if nothing were fused.
Expr bytes_moved(const Graph& graph);

}  // namespace tenfold
