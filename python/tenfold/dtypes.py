"""Element types: NumPy's names for them, the compiler's, and which one mixed operands meet in."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tenfold import _compiler
from tenfold.errors import InvalidModel, Unsupported

DType: TypeAlias = np.dtype[Any]

BOOL, INT64, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("bool", "int64", "float32", "float64"))


def _numpy_type(dtype: DTypeLike) -> DType:
    """ml_dtypes, which teaches NumPy the narrow types, is imported only for those: it takes 0.4 s."""
    if isinstance(dtype, str) and dtype not in np.sctypeDict:
        import ml_dtypes  # noqa: F401
    return np.dtype(dtype)


def as_dtype(dtype: DTypeLike) -> DType:
    try:
        known = _numpy_type(dtype)
    except TypeError:
        raise InvalidModel(f"{dtype!r} is not a type: use a name such as 'float32'") from None
    if known.name not in _compiler.DType.__members__:
        raise Unsupported(f"the type {known} is not supported")
    return known.newbyteorder("=")


def to_native(dtype: DTypeLike) -> _compiler.DType:
    return _compiler.DType[as_dtype(dtype).name]


def from_native(dtype: _compiler.DType) -> DType:
    return _numpy_type(dtype.name)


def is_float(dtype: DType) -> bool:
    return dtype.name in ("float16", "bfloat16", "float32", "float64")


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def holds(dtype: DType, value: int) -> bool:
    """Whether an integer needs no wrapping to take this type."""
    return not is_integer(dtype) or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def promote(dtypes: list[DType]) -> DType:
    """NumPy's common type. Beside any type but bool, bfloat16 counts as float32."""
    if {dtype.name for dtype in dtypes} - {"bool"} == {"bfloat16"}:
        return _numpy_type("bfloat16")
    return as_dtype(np.result_type(*(FLOAT32 if dtype.name == "bfloat16" else dtype for dtype in dtypes)))
