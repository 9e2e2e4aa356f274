// The inputs of a model's own graph.
#pragma once

#include "graph/interpret.h"
#include "onnx/import.h"
#include "onnx/scope.h"

namespace tenfold::onnx {

/// Gives each input its value in `scope`, and returns the placeholders. An initializer is among those only if it is
/// `overridable`. An input in `fixed` has a placeholder, but stands for that value.
Tensors declare_inputs(const GraphProto& graph, Scope& scope, const std::set<Text>& overridable, const Feed& fixed,
                       const ImportOptions& options);

/// What the input or output for an element of a sequence is called.
inline std::string element_name(Text sequence, size_t position) { return fmt::format("{}[{}]", sequence, position); }

}  // namespace tenfold::onnx
