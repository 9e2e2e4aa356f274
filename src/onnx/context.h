// How converters learn the values of tensors that decide shapes, axes and branches.
#pragma once

#include "graph/elements.h"
#include "onnx/weights.h"

namespace tenfold::onnx {

/// No axis is this long. A place that comes from data is clamped to it, and to its negative.
inline constexpr int64_t largest_place = int64_t{1} << 39;

/// What the nodes of one graph share. The references hold for a whole import.
struct Context {
  int64_t opset = 0;
  Weights& weights;
  Elements& elements;
  Tensors& baked_in;  ///< The tensors whose values became shapes or attributes.
  Tensors& lacking;   ///< Those whose values should have, but depend on data.
  std::unordered_map<Tensor, Exprs> measured;
  Exprs iterations;  ///< Of the loops around the graph, outermost first.

  /// The elements, in terms of dimensions. Refuses a tensor whose elements depend on data, and calls it `what`.
  Exprs known(const Tensor& tensor, std::string_view what);
  /// The same, but they must be constants.
  Exprs fixed(const Tensor& tensor, std::string_view what);
  /// The elements as int64. Those that depend on data become dimensions that the model binds as it runs, and then a
  /// negative one fails the call unless `is_signed`.
  Exprs integers(const Tensor& tensor, const std::string& name, bool is_signed);
};

}  // namespace tenfold::onnx
