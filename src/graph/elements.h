// Symbolic evaluation of small tensors. It dissolves the Shape, Gather, Concat, Equal, Where and Reshape chains that
// exporters write into plain expressions in dimensions.
#pragma once

#include <optional>
#include <unordered_map>

#include "graph/tensor.h"

namespace tenfold {

/// Remembers its results, so asking about every tensor of a graph takes linear time in all.
class Elements {
 public:
  /// The most elements that a small tensor has. Its formula may still read single elements of larger constants.
  static constexpr int64_t limit = 64;

  /// The elements in row-major order, as expressions in dimensions alone. Gives nothing unless the shape is constant
  /// and small, or if an element needs a placeholder's data or a check that is not known to pass. The results hold
  /// where the requirements of the nodes that were looked through do; keeping those is up to the caller.
  std::optional<Exprs> operator()(const Tensor& tensor);

 private:
  /// Of a tensor whose small inputs are known. An element that has no closed form is left undefined.
  Exprs evaluate(const Tensor& tensor) const;

  std::unordered_map<Tensor, Exprs> known_;
};

}  // namespace tenfold
