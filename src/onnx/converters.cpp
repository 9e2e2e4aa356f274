#include "onnx/converters.h"

#include "graph/operator.h"
#include "onnx/import.h"
#include "onnx/scope.h"
#include "support/visit.h"

namespace tenfold::onnx {
namespace {

/// By type, and then by first opset.
using Table = std::map<Text, std::map<int64_t, Converter>>;

const Table& table() {
  static const Table all = [] {
    Table rows;
    for (const auto family :
         {elementwise_conversions, movement_conversions, reduction_conversions, layer_conversions,
          recurrent_conversions, attention_conversions, quantization_conversions, sampling_conversions,
          selection_conversions, signal_conversions, contrib_attention_conversions, contrib_fused_conversions,
          contrib_quantized_conversions}) {
      for (const Conversion& row : family()) rows[row.type][row.since] = row.convert;
    }
    return rows;
  }();
  return all;
}

Outputs call_registered(const OperatorRef& op, const NodeProto& node, Use& use) {
  Attributes attributes;
  for (const auto& [name_, value] : node.attributes) {
    const std::string name(name_);
    const auto refuse = [&] {
      fail<Unsupported>("attribute '{}' is not a number, text or list of numbers", printable(name));
    };
    match(
        value, [&](const auto&) { refuse(); },
        [&]<std::convertible_to<Attribute> T>(const T&) { attributes[name] = use.get<T>(name); });
  }
  Tensors inputs;
  while (inputs.size() < node.inputs.size()) inputs.push_back(use.optional(inputs.size()));
  return call(op, std::move(inputs), std::move(attributes));
}

}  // namespace

std::string qualified_type(const NodeProto& node) {
  return node.domain.empty() ? std::string(node.type) : fmt::format("{}::{}", node.domain, node.type);
}

Converter find_converter(const NodeProto& node, int64_t opset) {
  const std::string type = qualified_type(node);
  if (const OperatorRef op = node.domain.empty() ? nullptr : find_operator(type))
    return [op, &node](Use& use) { return call_registered(op, node, use); };
  // A type of the default domain that is spelled like a qualified one is not that operator.
  const auto versions = node.type.find("::") == Text::npos ? table().find(type) : table().end();
  if (versions == table().end()) return {};
  const auto later = versions->second.upper_bound(opset);
  return later == versions->second.begin() ? Converter() : std::prev(later)->second;
}

}  // namespace tenfold::onnx

std::vector<std::string> tenfold::supported_operators() {
  std::set<std::string> types;
  for (const auto& [type, versions] : onnx::table()) types.emplace(type);
  for (const auto& row : onnx::structured_conversions()) types.emplace(row.type);
  return {types.begin(), types.end()};
}
