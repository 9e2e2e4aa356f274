#include "ops/elementwise.h"

#include "ops/broadcast.h"
#include "ops/creation.h"
#include "ops/pointwise.h"
#include "ops/scalar_functions.h"
#include "ops/storage_types.h"

namespace tenfold::ops {
namespace {

/// Whether integer division that rounds down differs from the kind that rounds toward zero.
Expr rounds_away(const Expr& a, const Expr& b) { return ((a < 0) ^ (b < 0)) & ne(a % b, 0); }

Expr float_remainder(const Expr& a, const Expr& b) {
  const Expr rest = scalar::fmod(a, b);
  return select(eq(rest, 0), scalar::with_sign_of(b, abs(rest)), select((rest < 0) ^ (b < 0), rest + b, rest));
}

/// A negative count shifts as far as the greatest does.
Expr shift_count(const Expr& count) { return select(count < 0, highest(count.dtype()), count); }

}  // namespace

const auto astype_op = define("astype", {"dtype"}, [](const Tensor& x, DType dtype) {
  if (is_storage(dtype)) return narrow(x, dtype);
  return compute(x.shape(), [&](const Index& i) { return cast(dtype, scalar::decode(x(i))); }, "astype");
});
Tensor astype(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : astype_op(x, dtype); }
Tensor widened(const Tensor& x) { return astype(x, working_type(scalar::decoded_type(x.dtype()))); }

const auto narrow_op = define("narrow", {"dtype", "saturate", "rounding"},
                              [](const Tensor& x, DType dtype, bool saturate, const std::string& rounding) {
                                if (!is_storage(dtype)) fail("expected a storage type, not {}", dtype);
                                require_option(rounding, {"up", "down", "nearest"}, "rounding");
                                return compute(x.shape(), [&](const Index& i) {
                                  return scalar::encode(dtype, scalar::decode(x(i)), saturate, rounding);
                                });
                              });
Tensor narrow(const Tensor& x, DType dtype, bool saturate, const std::string& rounding) {
  return narrow_op(x, dtype, saturate, rounding);
}

const auto view_op = define("view", {"dtype"}, [](const Tensor& x, DType dtype) {
  if (scalar::bits_of(dtype) != scalar::bits_of(x.dtype()))
    fail("cannot view {} as {}: their sizes differ", x.dtype(), dtype);
  const auto element = [&](const Index& i) {
    const Expr bits = x.dtype() == DType::Bool ? cast(DType::UInt8, x(i)) : x(i);
    return dtype == DType::Bool ? ne(bitcast(DType::UInt8, bits), 0) : bitcast(dtype, bits);
  };
  return compute(x.shape(), element, "view");
});
Tensor view(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : view_op(x, dtype); }

const auto where_op = define("where", {}, [](const Tensor& condition, const Tensor& a, const Tensor& b) {
  require_type({condition}, bools);
  require_type({a, b}, anything);
  const Shape shape = broadcast_shapes({condition, a, b});
  const auto element = [&](const Index& i) {
    return select(broadcast_load(condition, shape, i), broadcast_load(a, shape, i), broadcast_load(b, shape, i));
  };
  return compute(shape, element, "where");
});
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) { return where_op(condition, a, b); }

// Arithmetic.

const Pointwise add_op("add", numbers, [](Expr a, Expr b) { return a + b; });
Tensor add(const Tensor& a, const Tensor& b) { return add_op({a, b}); }

const Pointwise subtract_op("subtract", numbers, [](Expr a, Expr b) { return a - b; });
Tensor subtract(const Tensor& a, const Tensor& b) { return subtract_op({a, b}); }

const Pointwise multiply_op("multiply", numbers, [](Expr a, Expr b) { return a * b; });
Tensor multiply(const Tensor& a, const Tensor& b) { return multiply_op({a, b}); }

const Pointwise divide_op("divide", numbers, [](Expr a, Expr b) {
  return is_float(a.dtype()) ? a / b : a / b + cast(a.dtype(), rounds_away(a, b));
});
Tensor divide(const Tensor& a, const Tensor& b) { return divide_op({a, b}); }

const Pointwise floor_divide_op("floor_divide", numbers, [](Expr a, Expr b) {
  if (!is_float(a.dtype())) return a / b;
  // The quotient may round up to a whole number, as 1 / 0.1 does; the remainder is exact.
  const Expr rest = scalar::fmod(a, b), whole = round((a - rest) / b);
  const Expr quotient = select(ne(rest, 0) & ((rest < 0) ^ (b < 0)), whole - 1, whole);
  return select(eq(b, 0), a / b, scalar::with_sign_of(a / b, abs(quotient)));
});
Tensor floor_divide(const Tensor& a, const Tensor& b) { return floor_divide_op({a, b}); }

const Pointwise remainder_op("remainder", numbers,
                             [](Expr a, Expr b) { return is_float(a.dtype()) ? float_remainder(a, b) : a % b; });
Tensor remainder(const Tensor& a, const Tensor& b) { return remainder_op({a, b}); }

const Pointwise fmod_op("fmod", numbers, [](Expr a, Expr b) {
  return is_float(a.dtype()) ? scalar::fmod(a, b) : select(rounds_away(a, b), a % b - b, a % b);
});
Tensor fmod(const Tensor& a, const Tensor& b) { return fmod_op({a, b}); }

const Pointwise power_op("power", numbers,
                         [](Expr a, Expr b) { return is_float(a.dtype()) ? pow(a, b) : scalar::integer_power(a, b); });
Tensor power(const Tensor& base, const Tensor& exponent) { return power_op({base, exponent}); }

const Pointwise maximum_op("maximum", numbers, [](Expr a, Expr b) { return maximum(a, b); });
Tensor maximum(const Tensor& a, const Tensor& b) { return maximum_op({a, b}); }

const Pointwise minimum_op("minimum", numbers, [](Expr a, Expr b) { return minimum(a, b); });
Tensor minimum(const Tensor& a, const Tensor& b) { return minimum_op({a, b}); }

const Pointwise clip_op("clip", numbers, [](Expr x, Expr low, Expr high) { return minimum(maximum(x, low), high); });
Tensor clip(const Tensor& x, const Tensor& low, const Tensor& high) {
  if (low.defined() && high.defined()) return clip_op({x, low, high});
  return low.defined() ? maximum(x, low) : high.defined() ? minimum(x, high) : x;
}

const Pointwise negative_op("negative", numbers, [](Expr x) { return -x; });
Tensor negative(const Tensor& x) { return negative_op({x}); }

const Pointwise abs_op("abs", numbers, [](Expr x) { return abs(x); });
Tensor abs(const Tensor& x) { return abs_op({x}); }

const Pointwise sign_op("sign", numbers,
                        [](Expr x) { return select(is_nan(x), x, cast(x.dtype(), x > 0) - cast(x.dtype(), x < 0)); });
Tensor sign(const Tensor& x) { return sign_op({x}); }

const Pointwise square_op("square", numbers, [](Expr x) { return x * x; });
Tensor square(const Tensor& x) { return square_op({x}); }

const Pointwise reciprocal_op("reciprocal", floats, [](Expr x) { return 1 / x; });
Tensor reciprocal(const Tensor& x) { return reciprocal_op({x}); }

const Pointwise floor_op("floor", floats, [](Expr x) { return floor(x); });
Tensor floor(const Tensor& x) { return floor_op({x}); }

const Pointwise ceil_op("ceil", floats, [](Expr x) { return ceil(x); });
Tensor ceil(const Tensor& x) { return ceil_op({x}); }

const Pointwise round_op("round", floats, [](Expr x) { return round(x); });
Tensor round(const Tensor& x) { return round_op({x}); }

const Pointwise trunc_op("trunc", floats, [](Expr x) { return select(x < 0, ceil(x), floor(x)); });
Tensor trunc(const Tensor& x) { return trunc_op({x}); }

// Comparisons.

const Pointwise equal_op("equal", comparable, [](Expr a, Expr b) { return eq(a, b); });
Tensor equal(const Tensor& a, const Tensor& b) { return equal_op({a, b}); }

const Pointwise not_equal_op("not_equal", comparable, [](Expr a, Expr b) { return ne(a, b); });
Tensor not_equal(const Tensor& a, const Tensor& b) { return not_equal_op({a, b}); }

const Pointwise less_op("less", numbers, [](Expr a, Expr b) { return a < b; });
Tensor less(const Tensor& a, const Tensor& b) { return less_op({a, b}); }
Tensor greater(const Tensor& a, const Tensor& b) { return less(b, a); }

const Pointwise less_equal_op("less_equal", numbers, [](Expr a, Expr b) { return a <= b; });
Tensor less_equal(const Tensor& a, const Tensor& b) { return less_equal_op({a, b}); }
Tensor greater_equal(const Tensor& a, const Tensor& b) { return less_equal(b, a); }

const Pointwise isnan_op("isnan", floats, [](Expr x) { return is_nan(x); });
Tensor isnan(const Tensor& x) { return isnan_op({x}); }

const Pointwise isinf_op("isinf", floats, [](Expr x) { return scalar::is_infinite(x); });
Tensor isinf(const Tensor& x) { return isinf_op({x}); }

// Logic.

const Pointwise bitwise_and_op("bitwise_and", bits, [](Expr a, Expr b) { return a & b; });
Tensor bitwise_and(const Tensor& a, const Tensor& b) { return bitwise_and_op({a, b}); }

const Pointwise bitwise_or_op("bitwise_or", bits, [](Expr a, Expr b) { return a | b; });
Tensor bitwise_or(const Tensor& a, const Tensor& b) { return bitwise_or_op({a, b}); }

const Pointwise bitwise_xor_op("bitwise_xor", bits, [](Expr a, Expr b) { return a ^ b; });
Tensor bitwise_xor(const Tensor& a, const Tensor& b) { return bitwise_xor_op({a, b}); }

const Pointwise bitwise_not_op("bitwise_not", bits, [](Expr x) { return !x; });
Tensor bitwise_not(const Tensor& x) { return bitwise_not_op({x}); }

const Pointwise left_shift_op("left_shift", integers, [](Expr x, Expr count) { return x << shift_count(count); });
Tensor left_shift(const Tensor& x, const Tensor& count) { return left_shift_op({x, count}); }

const Pointwise right_shift_op("right_shift", integers, [](Expr x, Expr count) { return x >> shift_count(count); });
Tensor right_shift(const Tensor& x, const Tensor& count) { return right_shift_op({x, count}); }

}  // namespace tenfold::ops

namespace tenfold {

Tensor operator-(const Tensor& x) { return ops::negative(x); }
Tensor operator+(const Tensor& a, const Tensor& b) { return ops::add(a, b); }
Tensor operator-(const Tensor& a, const Tensor& b) { return ops::subtract(a, b); }
Tensor operator*(const Tensor& a, const Tensor& b) { return ops::multiply(a, b); }
Tensor operator/(const Tensor& a, const Tensor& b) { return ops::divide(a, b); }
Tensor operator+(const Tensor& a, const Expr& b) { return a + ops::asarray(b, a.dtype()); }
Tensor operator-(const Tensor& a, const Expr& b) { return a - ops::asarray(b, a.dtype()); }
Tensor operator*(const Tensor& a, const Expr& b) { return a * ops::asarray(b, a.dtype()); }
Tensor operator/(const Tensor& a, const Expr& b) { return a / ops::asarray(b, a.dtype()); }
Tensor operator+(const Expr& a, const Tensor& b) { return ops::asarray(a, b.dtype()) + b; }
Tensor operator-(const Expr& a, const Tensor& b) { return ops::asarray(a, b.dtype()) - b; }
Tensor operator*(const Expr& a, const Tensor& b) { return ops::asarray(a, b.dtype()) * b; }
Tensor operator/(const Expr& a, const Tensor& b) { return ops::asarray(a, b.dtype()) / b; }

}  // namespace tenfold
