// Common subexpression elimination on a graph.
#include <unordered_map>

#include "graph/elements.h"
#include "optimize/passes.h"

namespace tenfold {
namespace {

/// All that decides the results of a node.
struct Meaning {
  const Operator* op = nullptr;
  Tensors inputs;
  Attributes attributes;

  bool operator==(const Meaning&) const = default;
};

struct MeaningHash {
  size_t operator()(const Meaning& meaning) const {
    size_t hash = std::hash<const Operator*>()(meaning.op);
    for (const Tensor& input : meaning.inputs) hash = hash * 31 + std::hash<Tensor>()(input);
    for (const auto& [name, value] : meaning.attributes) {
      if (const Exprs* list = std::get_if<Exprs>(&value)) {
        for (const Expr& e : *list) hash = hash * 31 + e->hash;
      }
    }
    return hash;
  }
};

std::optional<Meaning> meaning_of(const Node& node, const Tensors& inputs, Elements& elements) {
  if (const Call* call = node.as<Call>()) return Meaning{call->op.get(), inputs, call->attributes};
  const Tensor result = node.output();
  const std::optional<Exprs> values = node.as<Constant>() ? elements(result) : std::nullopt;
  if (!values) return std::nullopt;
  return Meaning{nullptr, {}, {{"dtype", result.dtype()}, {"shape", result.shape()}, {"elements", *values}}};
}

}  // namespace

Graph merge_equal_nodes(const Graph& graph) {
  Elements elements;
  std::unordered_map<Meaning, Tensors, MeaningHash> first;
  return transform(graph, [&](const Node& node, const Tensors& inputs) {
    std::optional<Meaning> meaning = meaning_of(node, inputs, elements);
    if (!meaning) return Tensors();
    Tensors& results = first[std::move(*meaning)];
    if (results.empty()) results = rebuild(node, inputs);
    return results;
  });
}

}  // namespace tenfold
