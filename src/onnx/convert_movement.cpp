// Operators that make tensors, or move their elements without arithmetic.
#include "graph/formula.h"
#include "onnx/converters.h"
#include "onnx/narrow_sizes.h"
#include "ops/broadcast.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

Tensor vector_of(DType dtype, const Exprs& elements) { return tensor_of(dtype, {std::ssize(elements)}, elements); }

Tensor constant(Use& n) {
  if (n.has("value_float")) return ops::asarray(n.get<double>("value_float"), DType::Float32);
  if (n.has("value_floats")) return vector_of(DType::Float32, as_exprs(n.get<std::vector<double>>("value_floats")));
  if (n.has("value_int")) return ops::asarray(n.get<int64_t>("value_int"), DType::Int64);
  if (n.has("value_ints")) return vector_of(DType::Int64, as_exprs(n.list("value_ints")));
  if (!n.has("value")) n.require_all_read();
  return n.tensor("value");
}

Tensor constant_of_shape(Use& n) {
  const std::optional<Exprs> value = n.has("value") ? Elements()(n.tensor("value")) : Exprs{0.0F};
  if (!value || value->size() != 1) fail("attribute 'value' must have one element");
  return ops::full(n.sizes(0), value->front(), value->front().dtype());
}

Tensor range(Use& n) {
  n.only("stash_type", 1);
  ops::require_type(n.all(), ops::numbers);
  const auto bound = [&](size_t at) { return is_float(n[0].dtype()) ? n.value(at) : as_size(n.value(at)); };
  if (n.known_values(0) && n.known_values(1) && n.known_values(2))
    return ops::arange(bound(0), bound(1), bound(2), n[0].dtype());
  return ops::arange(ops::reshape(n[0], {}), ops::reshape(n[1], {}), ops::reshape(n[2], {}));
}

Tensor eye_like(Use& n) {
  ops::require_rank(n[0], 2, "the input");
  return ops::eye(n[0].dim(0), n[0].dim(1), n.integer("k", 0), n.type("dtype", n[0].dtype()));
}

Tensor shape(Use& n) {
  const int64_t rank = n[0].rank();
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(n.integer("start", 0)), end = place(n.integer("end", rank));
  return vector_of(DType::Int64, ops::part(n[0].shape(), start, std::max(start, end)));
}

Tensor reshape(Use& n) {
  Shape shape = n.places(1);
  const bool zero_copies = !n.flag("allowzero"), is_known = n.known_values(1).has_value();
  for (int d = 0; d < std::ssize(shape) && zero_copies; ++d) {
    if (shape[d].is(0) || (!is_known && d < n[0].rank())) shape[d] = select(eq(shape[d], 0), n[0].dim(d), shape[d]);
  }
  if (!is_known) {
    // Any size from data may be the -1. Each gets a dimension of its own, which keeps later shapes simple.
    const Expr others = product(mapped(shape, [](const Expr& size) { return select(eq(size, -1), 1, size); }));
    for (Expr& size : shape) {
      if (!size.as_int())
        size = measure(ops::asarray(select(eq(size, -1), n[0].size() / maximum(others, 1), size), DType::Int64),
                       "reshaped")
                   .symbol;
    }
  }
  return ops::reshape(n[0], shape);
}

Tensor flatten(Use& n) {
  const int64_t axis = n.integer("axis", 1), rank = n[0].rank();
  const size_t cut = axis == rank ? rank : normalize_axis(axis, n[0].rank());
  return ops::reshape(n[0], {product(ops::part(n[0].shape(), 0, cut)), product(ops::tail(n[0].shape(), cut))});
}

Tensor squeeze(Use& n) {
  const std::optional<Ints> axes = n.axes(1, 13);
  if (axes && !axes->empty()) return ops::squeeze(n[0], axes);
  for (const Expr& size : n[0].shape()) {
    if (!size.is(1)) require(ne(size, 1), "without axes, cannot squeeze a dimension that is 1 only in some calls");
  }
  return ops::squeeze(n[0]);
}

Tensor unsqueeze(Use& n) { return ops::expand_dims(n[0], n.opset() < 13 ? n.get<Ints>("axes") : n.integers(1)); }

/// The specification recommends INT_MAX and INT_MIN for "to the end", and exporters use those of either width.
Exprs widen_limits(const Exprs& places) {
  return mapped(places, [](const Expr& e) { return e.is(INT32_MAX) ? INT64_MAX : e.is(INT32_MIN) ? INT64_MIN : e; });
}

Tensor slice_by_attributes(Use& n) {
  return ops::slice(n[0], as_exprs(n.get<Ints>("starts")), widen_limits(as_exprs(n.get<Ints>("ends"))), n.list("axes"));
}

Tensor slice(Use& n) {
  const auto optional_list = [&](size_t position) { return n.has_input(position) ? n.integers(position) : Ints(); };
  return ops::slice(n[0], widen_limits(n.places(1)), widen_limits(n.places(2)), optional_list(3), optional_list(4));
}

Tensors split(Use& n) {
  const int64_t axis = n.integer("axis", 0);
  Exprs sizes = n.opset() < 13 ? as_exprs(n.list("split")) : n.has_input(1) ? n.sizes(1) : Exprs();
  if (sizes.empty()) {
    const int64_t count = static_cast<int64_t>(n.output_count());
    if (n.integer("num_outputs", count) != count) fail("num_outputs differs from the {} outputs that it has", count);
    const Expr &whole = n[0].dim(axis), each = n.opset() < 18 ? whole / count : ceil_div(whole, count);
    for (int64_t p = 0; p < count; ++p) sizes.push_back(minimum(each, maximum(whole - p * each, 0)));
  }
  return ops::split(n[0], sizes, axis);
}

Tensor pad(Use& n, const Exprs& pads, const Ints& axes, const Tensor& value) {
  ops::require_length(pads.size(), 2 * axes.size(), "pads");
  Exprs before(n[0].rank(), 0), after = before;
  for (size_t a = 0; const int64_t d : ops::normalize_axes(axes, n[0].rank())) {
    before[d] = pads[a];
    after[d] = pads[axes.size() + a++];
  }
  return ops::pad(n[0], before, after, n.text("mode", "constant"), value);
}

Tensor pad_by_attributes(Use& n) {
  const Tensor value = ops::asarray(n.real("value", 0), n[0].dtype());
  return pad(n, as_exprs(n.get<Ints>("pads")), ops::axis_range(0, n[0].rank()), value);
}

Tensor pad_by_inputs(Use& n) {
  const Tensor value = n.has_input(2) && !n[2].size().is(0) ? ops::reshape(n[2], {}) : Tensor();
  return pad(n, n.places(1), n.has_input(3) ? n.integers(3) : ops::axis_range(0, n[0].rank()), value);
}

Tensor trilu(Use& n) {
  const Expr k = n.has_input(1) ? n.place(1) : 0;
  return n.flag("upper", true) ? ops::triu(n[0], k) : ops::tril(n[0], k);
}

Tensor one_hot(Use& n) {
  ops::require_shape(n[2], {2}, "values");
  const Tensor hot =
      ops::one_hot(ops::astype(n[0], DType::Int64), cast(DType::Int64, n.value(1)), n.integer("axis", -1));
  return ops::where(hot, ops::pick(n[2], 1), ops::pick(n[2], 0));
}

Tensor gather(Use& n) {
  const int64_t axis = n.integer("axis", 0);
  const auto index = n[1].rank() == 0 && is_integer(n[1].dtype()) ? n.known_values(1) : std::nullopt;
  return index ? ops::pick(n[0], cast(DType::Int64, index->front()), axis) : ops::take(n[0], n[1], axis);
}

std::string scatter_mode(Use& n) {
  const std::string reduction = n.text("reduction", "none");
  ops::require_option(reduction, {"none", "add", "mul", "min", "max", "mean"}, "reduction");
  return reduction == "none" ? "update" : reduction;
}

Tensor scatter_elements(Use& n) {
  ops::require_shape(n[1], n[2].shape(), "the indices");
  return ops::scatter_elements(n[0], n[1], n[2], n.integer("axis", 0), scatter_mode(n));
}

Converter in_blocks(Tensor (*op)(const Tensor&, int64_t, const std::string&)) {
  return [op](Use& n) { return op(n[0], n.get<int64_t>("blocksize"), n.text("mode", "DCR")); };
}

}  // namespace

Conversions movement_conversions() {
  return {
      {"Concat", 7, [](Use& n) { return ops::concatenate(n.all(), n.get<int64_t>("axis")); }},
      {"Constant", 7, [](Use& n) { return constant(n); }},
      {"ConstantOfShape", 9, constant_of_shape},
      {"DepthToSpace", 7, in_blocks(ops::depth_to_space)},
      {"Expand", 8, [](Use& n) { return ops::broadcast_to(n[0], ops::broadcast_shapes(n[0].shape(), n.sizes(1))); }},
      {"EyeLike", 9, eye_like},
      {"Flatten", 7, flatten},
      {"Gather", 7, gather},
      {"GatherElements", 11, [](Use& n) { return ops::gather_elements(n[0], n[1], n.integer("axis", 0)); }},
      {"GatherND", 11, [](Use& n) { return ops::gather_nd(n[0], n[1], n.integer("batch_dims", 0)); }},
      {"OneHot", 9, one_hot},
      {"Pad", 7, pad_by_attributes},
      {"Pad", 11, pad_by_inputs},
      {"Range", 11, range},
      {"Reshape", 7, reshape},
      {"ReverseSequence", 10,
       [](Use& n) { return ops::reverse_prefixes(n[0], n[1], n.integer("time_axis", 0), n.integer("batch_axis", 1)); }},
      {"Scatter", 9, scatter_elements},
      {"ScatterElements", 11, scatter_elements},
      {"ScatterND", 11, [](Use& n) { return ops::scatter_nd(n[0], n[1], n[2], scatter_mode(n)); }},
      {"Shape", 7, shape},
      {"Size", 7, [](Use& n) { return ops::asarray(n[0].size(), DType::Int64); }},
      {"Slice", 7, slice_by_attributes},
      {"Slice", 10, slice},
      {"SpaceToDepth", 7, in_blocks(ops::space_to_depth)},
      {"Split", 7, split},
      {"Squeeze", 7, squeeze},
      {"Tile", 7, [](Use& n) { return ops::tile(n[0], n.sizes(1)); }},
      {"Transpose", 7, [](Use& n) { return ops::transpose(n[0], n.list("perm")); }},
      {"Trilu", 14, trilu},
      {"Unsqueeze", 7, unsqueeze},
  };
}

}  // namespace tenfold::onnx
