#include "optimize/optimize.h"

#include "graph/control.h"
#include "optimize/passes.h"

namespace tenfold {
namespace {

constexpr Graph (*passes[])(const Graph&) = {
    keep_compressed,    keep_quantized,  // Before small weights and biases become floats.
    fold_small_tensors, multiply_inside_erf, multiply_out_powers, fold_pads,
    narrow_indices,     merge_equal_nodes,   fold_into_weights,
};

}  // namespace

Graph optimize(const Graph& graph) {
  Graph result = with_bodies(graph, optimize);
  for (const auto pass : passes) result = pass(result);
  return result;
}

}  // namespace tenfold
