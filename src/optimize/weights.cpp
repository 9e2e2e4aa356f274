// Folding the scales and shifts that follow a linear layer into its weights and bias.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "expr/walk.h"
#include "graph/contents.h"
#include "ops/constants.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "ops/transcendental.h"
#include "optimize/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// A convolution or matrix product, whose inputs are data, weight and bias.
struct Layer {
  const Node& node;
  int channel_axis;  ///< Of the result.
  int weight_axis;   ///< Along which the weight has its output channels.

  const Tensor& weight() const { return node.inputs[1]; }
  Tensor bias() const { return optional_input(node.inputs, 2); }
  const Expr& channels() const { return weight().dim(weight_axis); }

  Tensor with(const Tensor& new_weight, const Tensor& new_bias) const {
    const SourceScope source(node.source);
    return call(node.as<Call>()->op, {node.inputs[0], new_weight, new_bias}, node.as<Call>()->attributes)[0];
  }
};

std::optional<Layer> as_layer(const Tensor& result) {
  const Node& node = result.node();
  // Folding rounds the weights once more, which 16-bit floats can't afford.
  if (!is_float(result.dtype()) || is_half(result.dtype())) return std::nullopt;
  if (!use_of(node, "conv") && !use_of(node, "matmul")) return std::nullopt;
  // Weights that are stored in 16 bits should stay that small.
  if (const Node& weight = node.inputs[1].node(); use_of(weight, "astype") && is_half(weight.inputs[0].dtype()))
    return std::nullopt;
  if (use_of(node, "conv")) return Layer{node, 1, 0};
  if (node.inputs[1].rank() == 2) return Layer{node, result.rank() - 1, 1};
  return std::nullopt;
}

/// `operand`, which is broadcast with the layer's result, as a vector of channels. Undefined if it varies along another
/// axis, or would make the result larger.
Tensor per_channel(const Layer& layer, const Tensor& operand) {
  const int first = layer.node.output().rank() - operand.rank();
  if (first < 0) return {};
  for (int d = 0; d < operand.rank(); ++d) {
    if (!operand.dim(d).is(1) && (first + d != layer.channel_axis || operand.dim(d) != layer.channels())) return {};
  }
  return ops::broadcast_to(ops::reshape(operand, {operand.size()}), {layer.channels()});
}

/// Whether all elements are known, and have a magnitude from `least` to `most`.
bool lies_within(const Tensor& constant, double least, double most) {
  const auto values = ops::constant_values(constant);
  return values && std::ranges::all_of(*values, [&](double x) { return std::abs(x) >= least && std::abs(x) <= most; });
}

/// With any other, a weight could overflow or vanish where the result does not, or zeros and infinities make a NaN.
constexpr double most_gain = 0x1p24;
bool is_mild_gain(const Tensor& gain) { return lies_within(gain, 1 / most_gain, most_gain); }

/// A sum starts from its bias, so a large one rounds each term. It is usually there to be taken away again.
bool is_mild_shift(const Tensor& shift) { return lies_within(shift, 0, 0x1p8); }

/// The inputs are those of batch_norm. A scale may be 0, since a shift follows.
bool is_mild_norm(const Tensors& inputs) {
  const auto variances = ops::constant_values(inputs[4]);
  const std::optional<double> epsilon = ops::uniform_value(inputs[5]);
  const auto is_mild = [&](double variance) { return variance + *epsilon >= 1 / (most_gain * most_gain); };
  return variances && epsilon && std::ranges::all_of(*variances, is_mild) && lies_within(inputs[1], 0, most_gain) &&
         is_mild_shift(inputs[2]) && lies_within(inputs[3], 0, most_gain);
}

Tensor scaled(const Layer& layer, const Tensor& gain) {
  const Shape along_outputs = ops::replaced(Shape(layer.weight().rank(), 1), layer.weight_axis, layer.channels());
  return layer.with(layer.weight() * ops::reshape(gain, along_outputs),
                    layer.bias().defined() ? layer.bias() * gain : Tensor());
}

Tensor shifted(const Layer& layer, const Tensor& offset) {
  return layer.with(layer.weight(), layer.bias().defined() ? layer.bias() + offset : offset);
}

Tensor fold_batch_norm(const Layer& layer, const Call& norm, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  if (normalize_axis(norm.attributes.get<int64_t>("axis"), x.rank()) != layer.channel_axis) return {};
  const Tensors typed = mapped(inputs, [&](const Tensor& t) { return ops::astype(t, x.dtype()); });
  const Tensor &scale = typed[1], &bias = typed[2], &mean = typed[3], &variance = typed[4], &epsilon = typed[5];
  const Tensor centered = shifted(layer, -mean);
  const Tensor normalized = scaled(*as_layer(centered), scale / ops::sqrt(variance + epsilon));
  return shifted(*as_layer(normalized), bias);
}

/// `reader`, whose input at `position` is the layer's result and whose others are constant, as a part of the layer.
Tensor fold(const Layer& layer, const Node& reader, const Tensors& inputs, size_t position) {
  if (const Call* norm = use_of(reader, "batch_norm"))
    return position == 0 && is_mild_norm(inputs) ? fold_batch_norm(layer, *norm, inputs) : Tensor();
  const Tensor operand =
      inputs.size() == 2 && inputs[1 - position].defined() ? per_channel(layer, inputs[1 - position]) : Tensor();
  if (!operand.defined()) return {};
  const Tensor& given = inputs[1 - position];
  if (use_of(reader, "add") && is_mild_shift(given)) return shifted(layer, operand);
  if (use_of(reader, "multiply") && is_mild_gain(given)) return scaled(layer, operand);
  if (use_of(reader, "subtract") && position == 0 && is_mild_shift(given)) return shifted(layer, -operand);
  if (use_of(reader, "divide") && position == 0 && is_mild_gain(given)) return scaled(layer, ops::reciprocal(operand));
  return {};
}

/// Knows which tensors depend on neither inputs nor dimensions.
class Constness {
 public:
  /// A tensor that is left out counts as constant.
  bool operator()(const Tensor& tensor) {
    if (!tensor.defined()) return true;
    if (const auto known = known_.find(tensor); known != known_.end()) return known->second;
    const Node& node = tensor.node();
    const bool fixed_call = node.as<Call>() && find_all(expressions_of(node.kind), Op::Var).empty();
    return known_[tensor] = node.as<Constant>() || (fixed_call && std::ranges::all_of(node.inputs, std::ref(*this)));
  }

 private:
  std::unordered_map<Tensor, bool> known_;
};

class Folder {
 public:
  explicit Folder(const Graph& graph) {
    for (const Tensor& output : graph.outputs) ++readers_[output];
    for (const Node* node : graph.nodes()) {
      for (const Tensor& input : node->inputs) ++readers_[input];
    }
  }

  /// The result of `node` on `inputs` as that of a changed layer, or undefined.
  Tensor operator()(const Node& node, const Tensors& inputs) {
    // Asking about the inputs of every node, in order, keeps the recursion of `is_constant_` shallow.
    const Tensors varying = filtered(inputs, [&](const Tensor& input) { return !is_constant_(input); });
    if (varying.size() != 1) return {};
    const size_t at = position(inputs, varying[0]);
    if (const auto layer = foldable(node.inputs[at], inputs[at])) return fold(*layer, node, inputs, at);

    const bool by_scalar = use_of(node, "multiply") && inputs[1 - at].size().is(1) &&
                           inputs[1 - at].rank() <= inputs[at].rank() && is_mild_gain(inputs[1 - at]);
    return by_scalar ? scaled_through_moves(node.inputs[at], inputs[at], ops::reshape(inputs[1 - at], {})) : Tensor();
  }

 private:
  // In these, `current` is what `original`, a tensor of the graph as it came, has been rewritten to.

  std::optional<Layer> foldable(const Tensor& original, const Tensor& current) {
    const std::optional<Layer> layer = readers_[original] == 1 ? as_layer(current) : std::nullopt;
    return layer && is_constant_(layer->weight()) && is_constant_(layer->bias()) ? layer : std::nullopt;
  }

  /// Attention scales its queries and keys after they are split into heads.
  Tensor scaled_through_moves(const Tensor& original, const Tensor& current, const Tensor& scalar) {
    if (const auto layer = foldable(original, current)) return scaled(*layer, per_channel(*layer, scalar));
    const Node& move = original.node();
    if (readers_[original] != 1 || !(use_of(move, "reshape") || use_of(move, "transpose"))) return {};
    const Tensor source = scaled_through_moves(move.inputs[0], current.node().inputs[0], scalar);
    return source.defined() ? rebuild(move, {source})[0] : Tensor();
  }

  std::unordered_map<Tensor, int> readers_;
  Constness is_constant_;
};

}  // namespace

Graph fold_into_weights(const Graph& graph) {
  Folder folder(graph);
  return transform(graph, [&](const Node& node, const Tensors& inputs) {
    const Tensor folded = node.as<Call>() ? folder(node, inputs) : Tensor();
    return folded.defined() ? Tensors{folded} : Tensors();
  });
}

}  // namespace tenfold
