// A quantized graph wraps each float operator in dequantize and quantize. These rules move each dequantize towards the
// next quantize, so that the operators in between run on integers, and then merge the scales of the two.
#include <cmath>
#include <unordered_map>

#include "graph/formula.h"
#include "ops/constants.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "optimize/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

bool is_bytes(const Tensor& x) { return is_integer(x.dtype()) && size_of(x.dtype()) == 1; }

bool use_of_any(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return use_of(node, name) != nullptr; });
}

/// Whether the node only chooses among the elements of its first input, in the same way for any increasing map of them.
bool only_moves(const Node& node) { return use_of_any(node, {"reshape", "squeeze", "transpose", "take", "max_pool"}); }

bool is_positive_number(const Tensor& scale) {
  const std::optional<double> value = scale.rank() == 0 ? ops::uniform_value(scale) : std::nullopt;
  return value && *value > 0 && std::isfinite(*value);
}

/// A float32 tensor that is integers on a grid.
struct Grid {
  Tensor codes, scale, zero;

  static std::optional<Grid> of(const Tensor& x) {
    if (!x.defined() || !use_of(x.node(), "dequantize") || x.dtype() != DType::Float32) return std::nullopt;
    const Tensors& inputs = x.node().inputs;
    if (!is_integer(inputs[0].dtype()) || inputs[0].shape() != x.shape()) return std::nullopt;
    return Grid{inputs[0], inputs[1], ops::collapsed(inputs[2])};
  }

  Tensor values() const { return ops::dequantize(codes, scale, zero); }
  bool is_per_tensor() const { return scale.rank() == 0 && zero.rank() == 0; }
  bool varies_only_along(int axis) const {
    const Shape along = ops::replaced(Shape(codes.rank(), 1), axis, codes.dim(axis));
    return (scale.rank() == 0 || scale.shape() == along) && (zero.rank() == 0 || zero.shape() == along);
  }
};

/// The int32 codes of `bias`, if they are on the grid of the sums and leave those room.
Tensor integer_bias(const Tensor& bias, const Grid& x, const Grid& weight) {
  const auto grid = Grid::of(bias);
  if (!grid || bias.rank() != 1 || grid->codes.dtype() != DType::Int32 || ops::uniform_value(grid->zero) != 0.0)
    return {};
  const auto codes = ops::constant_values(grid->codes), scales = ops::constant_values(grid->scale),
             weight_scales = ops::constant_values(weight.scale);
  const std::optional<double> input_scale = ops::uniform_value(x.scale);
  if (!codes || !scales || !weight_scales || !input_scale) return {};
  for (size_t i = 0; i < std::max(codes->size(), weight_scales->size()); ++i) {
    const auto at = [i](const std::vector<double>& list) { return list[i % list.size()]; };
    const double product = *input_scale * at(*weight_scales);
    if (std::abs(at(*codes)) > 0x1p30 || !(std::abs(at(*scales) - product) <= 0x1p-22 * product)) return {};
  }
  return grid->codes;
}

/// A convolution or matrix product of two grids is a grid of int32 sums.
Tensor integer_layer(const Node& node, const Tensors& inputs) {
  constexpr int64_t deepest = 1 << 14;  // So many products of two differences of bytes stay below 2^30.
  const bool is_conv = use_of(node, "conv") != nullptr;
  const auto x = Grid::of(inputs[0]), weight = Grid::of(inputs[1]);
  if (!x || !weight || !is_bytes(x->codes) || !is_bytes(weight->codes) || !x->is_per_tensor() || inputs[0].rank() < 2 ||
      inputs[1].rank() < 2 || node.output().size().is(0) ||
      !weight->varies_only_along(is_conv ? 0 : inputs[1].rank() - 1) ||
      !proven((is_conv ? product(ops::tail(inputs[1].shape(), 1)) : inputs[1].dim(-2)) <= deepest))
    return {};

  const Tensor bias = optional_input(inputs, 2), start = integer_bias(bias, *x, *weight);
  const Tensor sums = call(find_operator(is_conv ? "integer_conv" : "integer_matmul"),
                           {x->codes, weight->codes, x->zero, weight->zero, start}, node.as<Call>()->attributes)[0];
  const auto by_channel = [&](const Tensor& t) {
    return is_conv && t.rank() > 0 ? ops::reshape(t, ops::replaced(Shape(sums.rank() - 1, 1), 0, t.size())) : t;
  };
  const Tensor result = Grid{sums, x->scale * by_channel(weight->scale), ops::asarray(0, DType::Int32)}.values();
  return bias.defined() && !start.defined() ? result + by_channel(bias) : result;
}

Tensor moved_codes(const Node& node, Tensors inputs) {
  std::optional<Grid> grid = Grid::of(inputs[0]);
  if (!grid) return {};
  if (use_of(node, "transpose")) {
    for (Tensor* parameter : {&grid->scale, &grid->zero}) {
      if (parameter->rank() > 0 && parameter->rank() != grid->codes.rank()) return {};
      if (parameter->rank() > 0) *parameter = call(node.as<Call>()->op, {*parameter}, node.as<Call>()->attributes)[0];
    }
  } else if (!grid->is_per_tensor() || !is_positive_number(grid->scale)) {
    return {};
  }
  inputs[0] = grid->codes;
  grid->codes = rebuild(node, inputs)[0];
  return grid->values();
}

/// Whether the scale is not known to be so far from 1 that its quotient with another, times a code, could overflow.
bool is_moderate(const Tensor& scale) {
  const auto is_extreme = [](double x) { return x != 0 && std::abs(std::log2(std::abs(x))) > 45; };
  return std::ranges::none_of(ops::constant_values(scale).value_or(std::vector<double>()), is_extreme);
}

/// `x` / `scale`, where that only changes the scales and constants that it is made from. Else undefined.
Tensor in_steps(const Tensor& x, const Tensor& scale, int depth = 3) {
  if (const std::optional<Grid> grid = Grid::of(x))
    return is_moderate(grid->scale) ? Grid{grid->codes, grid->scale / scale, grid->zero}.values() : Tensor();
  if (x.node().as<Constant>() || ops::constant_values(x)) return x / scale;
  if (depth == 0 || !use_of_any(x.node(), {"add", "subtract", "relu", "clip", "maximum", "minimum"})) return {};
  const Tensors operands = mapped(x.node().inputs, [&](const Tensor& t) { return in_steps(t, scale, depth - 1); });
  return contains(operands, Tensor()) ? Tensor() : rebuild(x.node(), operands)[0];
}

Tensor requantized(const Tensor& x, const Tensor& scale, const Tensor& zero) {
  if (x.dtype() != DType::Float32 || !is_bytes(zero) || zero.rank() > 0 || !is_positive_number(scale)) return {};
  const auto grid = Grid::of(x);
  if (grid && grid->codes.dtype() == zero.dtype() && ops::uniform_value(grid->scale) == ops::uniform_value(scale) &&
      ops::uniform_value(zero) && ops::uniform_value(grid->zero) == ops::uniform_value(zero))
    return grid->codes;
  const Tensor steps = is_moderate(scale) ? in_steps(x, scale) : Tensor();
  return steps.defined() ? ops::quantize(steps, ops::asarray(1, x.dtype()), zero) : Tensor();
}

/// Has int8 activations made as uint8, which is what x86 multiplies with int8 weights.
class UnsignedActivations {
 public:
  Tensors operator()(const Node& node, Tensors inputs) {
    const bool is_layer = use_of_any(node, {"integer_conv", "integer_matmul"});
    if (use_of(node, "quantize") && inputs[2].dtype() == DType::Int8) {
      return with_twin(node, inputs, {inputs[0], inputs[1], as_unsigned(inputs[2])});
    }
    if (inputs.empty() || !twins_.contains(inputs[0])) return {};
    if (only_moves(node)) return with_twin(node, inputs, ops::spliced(inputs, 0, 1, {twins_[inputs[0]]}));
    if (!is_layer && !use_of(node, "dequantize")) return {};
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[0] = twins_[inputs[0]];
    inputs[2] = as_unsigned(inputs[2].defined() ? inputs[2] : ops::asarray(0, DType::Int8));
    return rebuild(node, inputs);
  }

 private:
  static Tensor as_unsigned(const Tensor& x) { return ops::shifted_to(x, DType::UInt8); }

  Tensors with_twin(const Node& node, const Tensors& inputs, const Tensors& unsigned_inputs) {
    Tensors results = rebuild(node, inputs);
    twins_[results[0]] = rebuild(node, unsigned_inputs)[0];
    return results;
  }

  std::unordered_map<Tensor, Tensor> twins_;
};

}  // namespace

Graph keep_quantized(const Graph& graph) {
  const Graph fused = transform(graph, [](const Node& node, const Tensors& inputs) {
    const Tensor result = use_of_any(node, {"conv", "matmul"}) ? integer_layer(node, inputs)
                          : only_moves(node)                   ? moved_codes(node, inputs)
                          : use_of(node, "quantize")           ? requantized(inputs[0], inputs[1], inputs[2])
                                                               : Tensor();
    return result.defined() ? Tensors{result} : Tensors();
  });
  return transform(fused, UnsignedActivations());
}

}  // namespace tenfold
