"""NumPy's conversions between types, where they differ from the library's."""

import platform
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, as_dtype, holds, is_float, is_integer
from tenfold.errors import Unsupported
from tenfold.operands import as_operand, as_tensor, common_dtype, dtype_of, is_literal, is_weak
from tenfold.tracing.trace import require
from tenfold.values import Tensor

_IS_X86 = platform.machine() == "x86_64"


def array(value: Any) -> Tensor:
    """`np.asarray`. A Python float becomes float64."""
    operand = as_operand(np.asarray(value) if is_literal(value) else value)
    return as_tensor(operand, dtype_of(operand))


def cast(value: Any, dtype: Any) -> Tensor:
    """`astype`. Without a type it converts nothing."""
    x = array(value)
    if dtype is None:
        return x
    if not np.dtype(dtype).isnative:
        raise Unsupported("cannot trace a conversion to the other byte order")
    dtype = as_dtype(dtype)
    if not (is_float(x.dtype) and is_integer(dtype)):
        return as_tensor(x, dtype)
    if not _IS_X86 or dtype in (np.uint32, np.uint64):
        require_fit(x, dtype)  # What NumPy gives for the rest depends on the loop that it picks.
        return as_tensor(x, dtype)
    # The processor converts to 32 or 64 bits, and gives the lowest value for whatever does not fit those.
    wide = INT64 if dtype == INT64 else np.dtype("int32")
    x, lowest = as_tensor(x, FLOAT64 if x.dtype == FLOAT64 else FLOAT32), int(np.iinfo(wide).min)
    return as_tensor(ops.where(abs(x) < -float(lowest), as_tensor(x, wide), lowest), dtype)


def operand(value: Any, dtype: DType) -> Tensor:
    """As `cast`, but a Python number must fit."""
    if is_literal(value):
        require(not isinstance(value, int) or holds(dtype, value), f"{value} does not fit in {dtype}")
        return array(np.array(value, dtype))
    if is_weak(value):
        require_fit(value, dtype)
    return cast(value, dtype)


def in_common_type(values: Sequence[Any]) -> list[Tensor]:
    operands = [as_operand(value) for value in values]
    # Only the type of a Python number counts, so a zero stands in for it.
    samples = [dtype_of(value).type(0).item() if is_weak(value) else value for value in operands]
    dtype = common_dtype(samples)
    return [operand(value, dtype) for value in operands]


def floats(x: Any, dtype: Any = None) -> Tensor:
    """What a mean works in: `dtype`, or its own type if that is a float, or float64."""
    if dtype is not None and not is_float(np.dtype(dtype)):
        raise Unsupported(f"cannot trace a mean in {np.dtype(dtype)}")
    return cast(x, dtype or (None if is_float(array(x).dtype) else FLOAT64))


def stored(value: Any, dtype: DType) -> Tensor:
    """The value in `x[key] = value`. There a NumPy scalar must fit a signed type too."""
    if isinstance(value, list | tuple):
        return array(np.array(value, dtype))
    if dtype.kind == "i" and not is_weak(value) and array(value).ndim == 0:
        require_fit(array(value), dtype)
    return operand(value, dtype)


def require_fit(x: Any, dtype: DType) -> None:
    if not is_integer(dtype) or x.dtype == BOOL or np.can_cast(x.dtype, dtype):
        return
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if is_float(x.dtype):
        whole = ops.trunc(x.astype(FLOAT64))
        fits = (whole >= float(low)) & (whole < float(high + 1))
    else:
        own = np.iinfo(x.dtype)
        fits = (x >= max(low, int(own.min))) & (x <= min(high, int(own.max)))
    require(fits, f"a number does not fit in {dtype}: clip it, or use a wider type")
