// What an artifact says about itself: its inputs and outputs, and the steps of its profile.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace tenfold {

struct DimensionSpec {
  int64_t size = -1;  ///< -1 when it is known only at run time.
  std::string name;   ///< Input dimensions with the same non-empty name must be equal.
};

struct TensorSpec {
  std::string name;
  DType dtype = DType::Float32;
  std::vector<DimensionSpec> shape;
  int64_t default_offset = -1;  ///< For an input that may be left out: where its value lies in the weights.
  std::vector<int64_t> default_shape;
};

struct StepSpec {
  std::string name;
  std::vector<std::string> sources;  ///< The model's nodes that it computes.
};

/// A tensor of a KV cache.
struct CacheSpec {
  TensorSpec past;              ///< The input that it was.
  int64_t axis = 0;             ///< Of its rows, one for each token.
  int64_t is_transposed = 0;    ///< It is stored with that axis last.
  int64_t is_preallocated = 0;  ///< It has all of its rows from the start, and a step overwrites some.
};

/// Before a step overwrites rows of a cached tensor, it writes an output of [batch, tokens] of these numbers.
template <class Number>
Number announced_row(const Number& row, int64_t tensor, int64_t tensors) {
  return row * tensors + tensor;
}

struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<StepSpec> steps;
  /// The code has an input and an output for each, after those above, and then an empty one of each for the length.
  /// Any further outputs announce rows that a step overwrites: see `announced_row`.
  std::vector<CacheSpec> cache;
};

}  // namespace tenfold
