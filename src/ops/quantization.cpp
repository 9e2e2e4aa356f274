#include "ops/quantization.h"

#include "ops/broadcast.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/constants.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "ops/storage_types.h"

namespace tenfold::ops {

namespace {
constexpr Kinds quantized{"ius", "integers or storage types"};

/// `steps` rounded, plus `zero`, in the narrow type of that. Adding 1.5 * 2^23 leaves a float32's nearest integer in
/// its low bits, which is quicker than to round and to convert. A NaN gives the lowest value.
Expr nearest_code(const Expr& steps, const Expr& zero) {
  const auto reach = [&](const Expr& end) { return cast(steps.dtype(), end) - cast(steps.dtype(), zero); };
  const Expr low = reach(lowest(zero.dtype())), high = reach(highest(zero.dtype()));
  const Expr raised = select(low < steps, steps, low), within = select(raised < high, raised, high);
  return cast(zero.dtype(), bitcast(DType::Int32, within + 0x1.8p23) + cast(DType::Int32, zero));
}

}  // namespace

const auto quantize_op =
    define("quantize", {"saturate"}, [](const Tensor& x, const Tensor& scale, const Tensor& zero_point, bool saturate) {
      require_type({x, scale}, floats);
      require_type({zero_point}, quantized);
      const DType stored = zero_point.dtype(), decoded = scalar::decoded_type(stored);
      const Tensor steps = widened(x / scale), origin = astype(zero_point, steps.dtype());
      if (is_integer(stored) && size_of(stored) <= 2 && steps.dtype() == DType::Float32) {
        const Shape shape = broadcast_shapes({steps, zero_point});
        return compute(shape, [&](const Index& i) {
          return nearest_code(broadcast_load(steps, shape, i), broadcast_load(zero_point, shape, i));
        });
      }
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
  const Tensor step = widened(scale), codes = astype(x, step.dtype());
  const Shape shape = broadcast_shapes({x, scale, zero_point});
  const Tensor steps = uniform_value(zero_point) == 0.0 ? codes : codes - astype(zero_point, step.dtype());
  return broadcast_to(astype(steps * step, scale.dtype()), shape);
});
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point) {
  return dequantize_op(x, scale, zero_point);
}

const auto repeat_blocks_op = define(
    "repeat_blocks", {"axis", "block", "size"}, [](const Tensor& x, int64_t axis, int64_t block, const Expr& size) {
      if (block < 1) fail("a block cannot have {} elements", block);
      const int along = normalize_axis(axis, x.rank());
      const int64_t span = std::min(block, std::max<int64_t>(size->high, 1));  // A longer one could overflow.
      require_sizes({size});
      require_shape(x, replaced(x.shape(), along, ceil_div(size, span)), "each of scale and zero point");
      const auto element = [&](const Index& i) { return x(replaced(i, along, i[along] / span)); };
      return compute(replaced(x.shape(), along, size), element, "repeat_blocks");
    });
Tensor repeat_blocks(const Tensor& x, int64_t axis, int64_t block, const Expr& size) {
  return repeat_blocks_op(x, axis, block, size);
}

const auto range_with_zero_op = define("range_with_zero", {}, [](const Tensor& x) {
  require_type({x}, floats);
  const auto widen = [](const Exprs& a, const Exprs& b) { return Exprs{minimum(a[0], b[0]), maximum(a[1], b[1])}; };
  const Reducer range = reducer(widen, {highest(x.dtype()), lowest(x.dtype())});
  const Exprs k = axes_over(x.shape(), "k");
  const Expr zero = constant(x.dtype(), 0);
  return compute_tuple({}, [&](const Index&) { return reduce(range, {x(k), x(k)}, k).init({zero, zero}); });
});
Tensors range_with_zero(const Tensor& x) { return range_with_zero_op(x); }

}  // namespace tenfold::ops
