// Common subexpression elimination on a graph.
#include <unordered_map>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/contents.h"
#include "graph/elements.h"
#include "optimize/passes.h"
#include "support/lists.h"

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

/// A check of data is a stage of its own, which each operator that uses the same indices makes again.
std::optional<Meaning> meaning_of_check(const Node& node, const Tensors& inputs, const Exprs& common_axes) {
  const Compute& formula = *node.as<Compute>();
  if (formula.reducer || node.pin || formula.values.size() != 1 || !formula.values[0]->has_check) return std::nullopt;
  Rewriter common(
      pair_up(formula.axes, {common_axes.begin(), common_axes.begin() + std::ssize(formula.axes)}),
      [&](const Expr& e) { return e.op() == Op::Load ? inputs[position(node.inputs, Tensor(e->array))](e->args) : e; });
  return Meaning{nullptr, inputs, {{"shape", node.output().shape()}, {"values", common(formula.values)}}};
}

std::optional<Meaning> meaning_of(const Node& node, const Tensors& inputs, Elements& elements) {
  if (!measured_by(node).empty()) return std::nullopt;  // Its readers use its own dimensions.
  if (const Call* call = node.as<Call>()) return Meaning{call->op.get(), inputs, call->attributes};
  const Tensor result = node.output();
  const std::optional<Exprs> values = node.as<Constant>() ? elements(result) : std::nullopt;
  if (!values) return std::nullopt;
  return Meaning{nullptr, {}, {{"dtype", result.dtype()}, {"shape", result.shape()}, {"elements", *values}}};
}

}  // namespace

Graph merge_equal_nodes(const Graph& graph) {
  Elements elements;
  const Exprs axes = axes_over(Shape(max_rank, dim("any")));
  std::unordered_map<Meaning, Tensors, MeaningHash> first;
  return transform(graph, [&](const Node& node, const Tensors& inputs) {
    std::optional<Meaning> meaning =
        node.as<Compute>() ? meaning_of_check(node, inputs, axes) : meaning_of(node, inputs, elements);
    if (!meaning) return Tensors();
    Tensors& results = first[std::move(*meaning)];
    if (results.empty()) results = rebuild(node, inputs);
    return results;
  });
}

}  // namespace tenfold
