// Operators that sort, or that keep some elements and drop the rest.
#include "onnx/converters.h"
#include "ops/checks.h"
#include "ops/ops.h"

namespace tenfold::onnx {
namespace {

std::optional<int64_t> optional_axis(Use& n) {
  return n.has("axis") ? std::optional(n.get<int64_t>("axis")) : std::nullopt;
}

Tensors top_k(Use& n, const Expr& k) {
  n.has_no_effect("sorted");  // Without it, any order will do.
  const int64_t axis = n.integer("axis", -1);
  const Tensor places = ops::argtopk(n[0], k, axis, n.flag("largest", true));
  return {ops::gather_elements(n[0], places, axis), places};
}

/// From (x, y, width, height) to two corners.
Tensor corners_of(const Tensor& boxes) {
  const Tensors parts = ops::split(boxes, {2, 2}, -1);
  const Tensor half = ops::relu(parts[1]) / 2;
  return ops::concatenate({parts[0] - half, parts[0] + half}, -1);
}

Tensor non_max_suppression(Use& n) {
  const auto scalar = [&](size_t position, const Tensor& fallback) {
    return n.has_input(position) && !n[position].size().is(0) ? ops::reshape(n[position], {}) : fallback;
  };
  return ops::non_max_suppression(n.flag("center_point_box") ? corners_of(n[0]) : n[0], n[1],
                                  scalar(2, ops::asarray(0, DType::Int64)), scalar(3, ops::asarray(0, n[0].dtype())),
                                  scalar(4, {}));
}

}  // namespace

Conversions selection_conversions() {
  return {
      {"Compress", 9, [](Use& n) { return ops::compress(n[1], n[0], optional_axis(n)); }},
      {"NonMaxSuppression", 10, non_max_suppression},
      {"NonZero", 9, [](Use& n) { return ops::nonzero(n[0]); }},
      {"TopK", 7, [](Use& n) { return top_k(n, n.get<int64_t>("k")); }},
      {"TopK", 10, [](Use& n) { return top_k(n, n.size(1)); }},
      {"Unique", 11, [](Use& n) { return ops::unique(n[0], optional_axis(n), n.flag("sorted", true)); }},
  };
}

}  // namespace tenfold::onnx
