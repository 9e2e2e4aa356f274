#include "onnx/keep_float32.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/control.h"
#include "graph/cost.h"
#include "graph/operator.h"
#include "ops/elementwise.h"
#include "ops/linear_algebra.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

bool has_16_bits(const Tensor& x) { return x.defined() && is_half(x.dtype()); }

/// Whether the type of its inputs is a part of what the operator means, or may be, as for a user's own.
bool needs_own_type(std::string_view op) {
  constexpr std::string_view names[] = {"view", "quantize", "dequantize", "range_with_zero"};
  return contains(names, op) || op.find("::") != std::string_view::npos;
}

bool is_product(std::string_view op) {
  constexpr std::string_view names[] = {"matmul", "conv", "conv_transpose"};
  return contains(names, op);
}

class Widener {
 public:
  Tensors operator()(const Node& node, const Tensors& inputs) {
    const Call* use = node.as<Call>();
    const auto is_constant = [&](const Tensor& x) { return !x.defined() || constants_.contains(x); };
    if (node.as<Constant>() || (use != nullptr && std::ranges::all_of(inputs, is_constant))) {
      Tensors results = rebuild(node, inputs);
      constants_.insert(results.begin(), results.end());
      return results;
    }
    const Tensors halves = filtered(inputs, has_16_bits);
    if (use == nullptr || halves.empty() || needs_own_type(use->op->name)) return {};

    const auto is_wide = [&](const Tensor& x) { return unrounded_.contains(x); };
    if (use->op->name == "astype") {
      const auto dtype = use->attributes.get<DType>("dtype");
      return is_wide(inputs[0]) ? Tensors{ops::astype(unrounded_.at(inputs[0]), dtype)} : Tensors();
    }
    // What only moves elements, such as a cache's, should move no more bytes than it must.
    const auto loses_nothing = [&](const Tensor& x) { return is_wide(x) || is_constant(x); };
    const bool has_wide = std::ranges::any_of(halves, is_wide);
    if (flops(node).is(0) && !(has_wide && std::ranges::all_of(halves, loses_nothing))) return {};
    return in_float32(node, inputs);
  }

 private:
  Tensors in_float32(const Node& node, Tensors inputs) {
    constexpr size_t factors = 2;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!has_16_bits(inputs[i])) continue;
      const auto found = unrounded_.find(inputs[i]);
      if (found == unrounded_.end()) {
        inputs[i] = ops::widened(inputs[i]);
      } else {
        const bool is_factor = i < factors && is_product(node.as<Call>()->op->name);
        inputs[i] = is_factor ? ops::half_factor(found->second, inputs[i].dtype()) : found->second;
      }
    }
    Tensors results = rebuild(node, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor wide = std::exchange(results[i], ops::astype(results[i], node.results[i].dtype));
      if (results[i] != wide) unrounded_[results[i]] = wide;
    }
    return results;
  }

  std::unordered_map<Tensor, Tensor> unrounded_;  ///< From a result in 16 bits.
  std::unordered_set<Tensor> constants_;
};

}  // namespace

Graph keep_float32(const Graph& graph) {
  const Graph inside = with_bodies(graph, keep_float32);
  const auto reads_halves = [](const Node* node) { return std::ranges::any_of(node->inputs, has_16_bits); };
  return std::ranges::any_of(inside.nodes(), reads_halves) ? transform(inside, Widener()) : inside;
}

}  // namespace tenfold::onnx
