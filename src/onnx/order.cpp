#include "onnx/order.h"

#include <unordered_map>

namespace tenfold::onnx {

std::vector<const NodeProto*> needed_nodes(const GraphProto& graph, const std::vector<std::string>& wanted) {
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
  std::vector<std::pair<const NodeProto*, size_t>> path;  // Each node, with the number of its inputs that were entered.
  const auto enter = [&](Text value) {
    const auto producer = producers.find(value);
    if (producer == producers.end()) return;
    const auto [state, is_new] = finished.emplace(producer->second, false);
    if (is_new) return void(path.emplace_back(producer->second, 0));
    if (!state->second) fail("{}: it depends on its own output '{}'", describe(*producer->second), printable(value));
  };
  for (const std::string& value : wanted) {
    for (enter(value); !path.empty();) {
      auto& [node, entered] = path.back();
      if (entered < node->inputs.size()) {
        enter(node->inputs[entered++]);
      } else {
        finished[node] = true;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

std::string describe(const NodeProto& node) {
  const Text name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  return fmt::format("node '{}' ({})", printable(name), printable(node.type));
}

}  // namespace tenfold::onnx
