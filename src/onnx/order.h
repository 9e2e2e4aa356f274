// Putting a graph's nodes in an order in which they can be converted.
#pragma once

#include "onnx/model.h"

namespace tenfold::onnx {

/// The nodes that the values `wanted` need, each after those whose outputs it reads. Refuses a cycle, and a value that
/// two nodes define.
std::vector<const NodeProto*> needed_nodes(const GraphProto& graph, const std::vector<Text>& wanted);

/// The graphs among a node's attributes.
std::vector<const GraphProto*> bodies_of(const NodeProto& node);
/// Its inputs, and the values around it that its bodies read.
std::vector<Text> reads_of(const NodeProto& node);

/// "node 'name' (Type)". A node without a name goes by that of its first output.
std::string describe(const NodeProto& node);

}  // namespace tenfold::onnx
