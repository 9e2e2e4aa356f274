// The values that the bits of the storage types stand for: 8-bit floats, and floats and integers that are narrower.
#pragma once

#include <string>

#include "expr/expr.h"

namespace tenfold::ops::scalar {

/// How many bits of its byte an element uses. For other types, all of their bits.
int bits_of(DType dtype);
/// The type that holds every value of a storage type: float32, int8 or uint8. For other types, the type itself.
DType decoded_type(DType dtype);

/// The value of `x`, in its decoded type.
Expr decode(const Expr& x);
/// `x` in the storage type `dtype`. An integer type keeps the low bits of an integer, and gives 0 for a float that is
/// out of its range, as ml_dtypes does. A float type rounds to the nearest with ties to even; beyond its range it gives
/// its greatest with `saturate`, and otherwise an infinity or a NaN if it has one. `rounding`, "up", "down" or
/// "nearest", is for float8_e8m0fnu alone, which has only powers of two.
Expr encode(DType dtype, const Expr& x, bool saturate = true, const std::string& rounding = "up");

}  // namespace tenfold::ops::scalar
