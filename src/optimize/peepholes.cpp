// Rewrites that look at one node and the producers of its inputs.
#include "graph/elements.h"
#include "ops/elementwise.h"
#include "ops/shape.h"
#include "optimize/passes.h"

namespace tenfold {
namespace {

/// The value of a tensor that has one element, which is constant.
std::optional<double> constant_value(const Tensor& tensor) {
  const std::optional<Exprs> values =
      tensor.node().as<Constant>() && tensor.size().is(1) ? Elements()(tensor) : std::nullopt;
  return values ? std::optional(cast(DType::Float64, values->front())->real) : std::nullopt;
}

/// Undefined unless the products are about as accurate as a power is, and overflow no earlier.
Tensor multiplied_out(const Tensor& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return ops::square(x);
  if (exponent == 3) return ops::square(x) * x;
  if (exponent == 4) return ops::square(ops::square(x));
  if (exponent == -1 && is_float(x.dtype())) return ops::reciprocal(x);
  if (exponent == -2 && is_float(x.dtype())) return ops::square(ops::reciprocal(x));
  return {};
}

}  // namespace

Graph multiply_out_powers(const Graph& graph) {
  return transform(graph, [](const Node& node, const Tensors& inputs) -> Tensors {
    const std::optional<double> exponent = use_of(node, "power") ? constant_value(inputs[1]) : std::nullopt;
    const Tensor power = exponent ? multiplied_out(ops::widened(inputs[0]), *exponent) : Tensor();
    if (!power.defined()) return {};
    return {ops::broadcast_to(ops::astype(power, inputs[0].dtype()), node.output().shape())};
  });
}

Graph multiply_inside_erf(const Graph& graph) {
  return transform(graph, [](const Node& node, const Tensors& inputs) -> Tensors {
    if (!use_of(node, "erf") || !use_of(inputs[0].node(), "divide")) return {};
    const Tensor &x = inputs[0].node().inputs[0], &divisor = inputs[0].node().inputs[1];
    const std::optional<double> value = constant_value(divisor);
    return value >= 0.5 && value <= 2 && !is_half(x.dtype()) ? rebuild(node, {x * ops::reciprocal(divisor)})
                                                             : Tensors();
  });
}

Graph fold_pads(const Graph& graph) {
  return transform(graph, [](const Node& node, const Tensors& inputs) -> Tensors {
    const Call* conv = use_of(node, "conv");
    const Call* pad = conv ? use_of(inputs[0].node(), "pad") : nullptr;
    if (!pad || pad->attributes.get<std::string>("mode") != "constant") return {};
    const Tensor &image = inputs[0].node().inputs[0], &fill = inputs[0].node().inputs[1];
    if (fill.defined() && constant_value(fill) != 0.0) return {};

    const size_t spatial_axes = image.rank() - 2;
    Exprs pads = conv->attributes.get<Exprs>("pads");
    pads.resize(2 * spatial_axes, 0);
    for (size_t at = 0; const char* side : {"before", "after"}) {
      const Exprs& amounts = pad->attributes.get<Exprs>(side);
      if (!amounts[0].is(0) || !amounts[1].is(0)) return {};
      for (size_t d = 2; d < amounts.size(); ++d, ++at) {
        if (!proven(amounts[d] >= 0)) return {};
        pads[at] = pads[at] + amounts[d];
      }
    }
    Attributes attributes = conv->attributes;
    attributes["pads"] = pads;
    return call(conv->op, {image, inputs[1], optional_input(inputs, 2)}, attributes);
  });
}

Graph narrow_indices(const Graph& graph) {
  return transform(graph, [](const Node& node, Tensors inputs) -> Tensors {
    if (!use_of(node, "gather_elements") && !use_of(node, "scatter_elements")) return {};
    while (use_of(inputs[1].node(), "broadcast_to")) inputs[1] = Tensor(inputs[1].node().inputs[0]);
    return rebuild(node, inputs);
  });
}

}  // namespace tenfold
