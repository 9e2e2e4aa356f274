#include "ops/quantization.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"

namespace tenfold::ops {

const auto quantize_op = define("quantize", {}, [](const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  require_type({x, scale}, floats);
  require_type({zero_point}, integers);
  const Tensor steps = round(widened(x / scale));
  return astype(steps + astype(zero_point, steps.dtype()), zero_point.dtype());
});
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  return quantize_op(x, scale, zero_point);
}

const auto dequantize_op = define("dequantize", {}, [](const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  require_type({x, zero_point}, integers);
  require_type({scale}, floats);
  const Tensor step = widened(scale);
  return astype((astype(x, step.dtype()) - astype(zero_point, step.dtype())) * step, scale.dtype());
});
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  return dequantize_op(x, scale, zero_point);
}

}  // namespace tenfold::ops
