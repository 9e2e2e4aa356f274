"""Functions that NumPy and PyTorch share, and that are a few of the library's operators."""

import math
from typing import Any

from tenfold import ops, te
from tenfold.dtypes import is_float
from tenfold.operands import normalize_axes, promoted
from tenfold.values import Tensor


def signbit(x: Any) -> Any:
    return (ops.view(x, f"int{8 * x.dtype.itemsize}") if is_float(x.dtype) else x) < 0


def copysign(a: Any, b: Any) -> Any:
    a, b = promoted([a, b])
    return ops.where(signbit(b), -abs(a), abs(a))


def arctan2(y: Any, x: Any) -> Any:
    y, x = promoted([y, x])
    angle = ops.arctan(ops.where(abs(y) == abs(x), ops.sign(abs(y)), abs(y / x)))  # Zeros and infinities too.
    return copysign(ops.where(signbit(x), math.pi - angle, angle), y)


def hypot(a: Any, b: Any) -> Any:
    """Squares only a ratio, which cannot overflow."""
    large, small = ops.maximum(abs(a), abs(b)), ops.minimum(abs(a), abs(b))
    ratio = ops.where(large == 0, 0, small / large)
    return ops.where(ops.isinf(a) | ops.isinf(b), math.inf, large * ops.sqrt(1 + ratio * ratio))


def fmax(a: Any, b: Any) -> Any:
    return ops.where((a >= b) | (b != b), a, b)


def fmin(a: Any, b: Any) -> Any:
    return ops.where((a <= b) | (b != b), a, b)


def round(a: Any, decimals: int = 0) -> Any:
    if not is_float(a.dtype) and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)
    return ops.astype(
        ops.round(a * scale) / scale if decimals >= 0 else ops.round(a / scale) * scale, a.dtype
    )


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """It becomes the last axis."""
    pair = normalize_axes([axis1, axis2], a.ndim)
    x = ops.transpose(a, [*(d for d in range(a.ndim) if d not in pair), *pair])
    row, column = max(-offset, 0), max(offset, 0)
    length = ops.maximum(ops.minimum(x.shape[-2] - row, x.shape[-1] - column), 0)
    result: Tensor = te.compute(
        (*x.shape[:-2], length), lambda *i: x[(*i[:-1], i[-1] + row, i[-1] + column)], "diagonal"
    )
    return result
