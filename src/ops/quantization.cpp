#include "ops/quantization.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/storage_types.h"

namespace tenfold::ops {

namespace {
constexpr Kinds quantized{"ius", "integers or storage types"};
}

const auto quantize_op =
    define("quantize", {"saturate"}, [](const Tensor& x, const Tensor& scale, const Tensor& zero_point, bool saturate) {
      require_type({x, scale}, floats);
      require_type({zero_point}, quantized);
      const DType stored = zero_point.dtype(), decoded = scalar::decoded_type(stored);
      const Tensor steps = widened(x / scale), origin = astype(zero_point, steps.dtype());
      // Subtracting, unlike adding, a zero keeps the sign of -0.
      if (is_float(decoded)) return narrow(steps - (0 - origin), stored, saturate);
      Tensor whole = astype(round(steps) + origin, decoded);
      if (!is_storage(stored)) return whole;
      const auto limit = [&](const Expr& end) { return asarray(end >> (8 - scalar::bits_of(stored)), decoded); };
      return astype(clip(whole, limit(lowest(decoded)), limit(highest(decoded))), stored);
    });
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, bool saturate) {
  return quantize_op(x, scale, zero_point, saturate);
}

const auto dequantize_op = define("dequantize", {}, [](const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  require_type({x, zero_point}, quantized);
  require_type({scale}, floats);
  const Tensor step = widened(scale);
  return astype((astype(x, step.dtype()) - astype(zero_point, step.dtype())) * step, scale.dtype());
});
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  return dequantize_op(x, scale, zero_point);
}

}  // namespace tenfold::ops
