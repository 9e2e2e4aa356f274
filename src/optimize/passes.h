// The passes of `optimize`. Each keeps the meaning of a graph, and leaves primitives as they are.
#pragma once

#include "graph/graph.h"
#include "graph/operator.h"

namespace tenfold {

/// Has products and gathers read narrow weights as they are stored.
Graph keep_compressed(const Graph& graph);
/// Runs the layers between dequantize and quantize on the integers themselves.
Graph keep_quantized(const Graph& graph);
/// Replaces each small tensor that follows from constants and dimensions by its elements, so shape chains vanish.
Graph fold_small_tensors(const Graph& graph);
/// Keeps one of each set of equal library nodes, and of equal small constants.
Graph merge_equal_nodes(const Graph& graph);
/// Turns a power with a small whole exponent into multiplications.
Graph multiply_out_powers(const Graph& graph);
/// Turns the division in an exported GELU into a multiplication. The error function does not magnify the extra
/// rounding.
Graph multiply_inside_erf(const Graph& graph);
/// Makes zero padding a part of the convolution that reads it.
Graph fold_pads(const Graph& graph);
/// Has gathers and scatters of elements broadcast their own indices, so that each index is checked once.
Graph narrow_indices(const Graph& graph);
/// Moves a constant scale or shift of each channel into the constant weights and bias of the convolution or matrix
/// product before it.
Graph fold_into_weights(const Graph& graph);

/// The node as a use of the library operator `name`, or null.
inline const Call* use_of(const Node& node, std::string_view name) {
  const Call* call = node.as<Call>();
  return call != nullptr && call->op->name == name ? call : nullptr;
}

/// A library node may leave its last optional inputs out altogether.
inline Tensor optional_input(const Tensors& inputs, size_t position) {
  return position < inputs.size() ? inputs[position] : Tensor();
}

}  // namespace tenfold
