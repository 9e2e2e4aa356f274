#include "onnx/order.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace tenfold::onnx {

std::vector<const NodeProto*> needed_nodes(const GraphProto& graph, const std::vector<Text>& wanted) {
  std::unordered_map<Text, const NodeProto*> producers;
  for (const NodeProto& node : graph.nodes) {
    for (const Text output : node.outputs) {
      if (!output.empty() && !producers.emplace(output, &node).second) {
        fail("{}: the value '{}' is defined twice", describe(node), printable(output));
      }
    }
  }

  std::vector<const NodeProto*> order;
  std::unordered_map<const NodeProto*, bool> finished;
  std::vector<std::tuple<const NodeProto*, std::vector<Text>, size_t>>
      path;  // With its reads, and how many were entered.
  const auto enter = [&](Text value) {
    const auto producer = producers.find(value);
    if (producer == producers.end()) return;
    const auto [state, is_new] = finished.emplace(producer->second, false);
    if (is_new) return void(path.emplace_back(producer->second, reads_of(*producer->second), 0));
    if (!state->second) fail("{}: it depends on its own output '{}'", describe(*producer->second), printable(value));
  };
  for (const Text value : wanted) {
    for (enter(value); !path.empty();) {
      auto& [node, reads, entered] = path.back();
      if (entered < reads.size()) {
        enter(reads[entered++]);
      } else {
        finished[node] = true;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

std::vector<const GraphProto*> bodies_of(const NodeProto& node) {
  std::vector<const GraphProto*> bodies;
  for (const auto& [name, value] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const GraphProto>>(&value)) bodies.push_back(body->get());
  }
  return bodies;
}

std::vector<Text> reads_of(const NodeProto& node) {
  std::vector<Text> reads = node.inputs;
  for (const GraphProto* body : bodies_of(node)) {
    std::unordered_set<Text> seen;
    for (const ValueProto& input : body->inputs) seen.insert(input.name);
    for (const TensorProto& initializer : body->initializers) seen.insert(initializer.name);
    for (const NodeProto& inner : body->nodes) seen.insert(inner.outputs.begin(), inner.outputs.end());
    const auto read = [&](Text name) {
      if (seen.insert(name).second) reads.push_back(name);
    };
    for (const NodeProto& inner : body->nodes) std::ranges::for_each(reads_of(inner), read);
    for (const ValueProto& output : body->outputs) read(output.name);
  }
  return reads;
}

std::string describe(const NodeProto& node) {
  const Text name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  return fmt::format("node '{}' ({})", printable(name), printable(node.type));
}

}  // namespace tenfold::onnx
