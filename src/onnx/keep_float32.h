// A model in 16 bits keeps float32 between its operators, as it does in ONNX Runtime on a CPU. Exporters rely on that:
// the squares in a layer norm that is spelled out often exceed float16.
#pragma once

#include "graph/graph.h"

namespace tenfold::onnx {

/// Values are still rounded by a cast to 16 bits, as outputs, and where they are stored beside others that have
/// only 16.
Graph keep_float32(const Graph& graph);

}  // namespace tenfold::onnx
