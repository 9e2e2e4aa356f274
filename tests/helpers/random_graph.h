// Random graphs of library operators at awkward shapes, with inputs for them.
#pragma once

#include <vector>

#include "graph/interpret.h"
#include "helpers/random.h"

namespace tenfold {

enum class Family {
  Any,        ///< Index maps, broadcasts and reductions, at any rank.
  Images,     ///< As in convolutional networks.
  Sequences,  ///< As in transformers.
  Quantized,  ///< Layers between dequantize and quantize. Scales are powers of two, so no sum is rounded.
};

struct RandomGraph {
  Graph graph;
  std::vector<Feed> feeds;  ///< If the graph has dimensions, each gives them other sizes. Some have NaNs.
};

/// Its results vary smoothly with the rounding of each operator, so that they can be compared within a tolerance.
RandomGraph random_graph(Random& random, Family family);

}  // namespace tenfold
