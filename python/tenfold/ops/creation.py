"""Creation.

Sizes and scalars may be expressions in dimensions.
"""

from typing import Literal

from numpy.typing import DTypeLike

from tenfold.calls import Sizes, call, call_many
from tenfold.dtypes import FLOAT32, FLOAT64, INT64, as_dtype, is_float
from tenfold.operands import as_expr, as_int, as_operand, as_tensor, promoted, settled_dtype
from tenfold.values import Expr, Operand, Scalar, Shape, Size, Tensor


def asarray(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """`value`, a number, a scalar or an array, as a tensor of `dtype`. An array is copied into a constant."""
    return as_tensor(value, None if dtype is None else as_dtype(dtype))


def full(shape: Shape, value: Scalar, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of `shape` and `dtype` whose elements are all `value`.

    A Python float gives float32 by default.
    """
    scalar = as_expr(value, settled_dtype([as_operand(value)]) if dtype is None else as_dtype(dtype))
    if scalar._raw.loads():
        return call("broadcast_to", scalar, shape=Sizes(shape))
    return call("full", shape=Sizes(shape), value=scalar)


def zeros(shape: Shape, dtype: DTypeLike = "float32") -> Tensor:
    """Zeros of `shape` and `dtype`."""
    return full(shape, 0, dtype)


def ones(shape: Shape, dtype: DTypeLike = "float32") -> Tensor:
    """Ones of `shape` and `dtype`."""
    return full(shape, 1, dtype)


def arange(
    start: Operand, stop: Operand | None = None, step: Operand = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The values of `dtype` from `start` up to, but without, `stop`, in steps of `step`.

    One argument is the stop. With bounds from data, the length is found at run time.
    """
    bounds = [as_operand(value) for value in ((0, start, step) if stop is None else (start, stop, step))]
    kind = settled_dtype(bounds) if dtype is None else as_dtype(dtype)
    if any(isinstance(v, Tensor) or (isinstance(v, Expr) and v._raw.loads()) for v in bounds):
        return as_tensor(call("measured_range", *promoted(bounds)), kind)
    working = INT64 if not is_float(settled_dtype(bounds)) else FLOAT64 if kind == FLOAT64 else FLOAT32
    first, end, stride = (as_expr(value, working) for value in bounds)
    return call("arange", start=first, stop=end, step=stride, dtype=kind)


def eye(rows: Size, columns: Size | None = None, k: int = 0, dtype: DTypeLike = "float32") -> Tensor:
    """A matrix of `rows`, `columns` and `dtype` with ones on the diagonal `k` places above the main one."""
    shape = (rows, rows if columns is None else columns)
    return call("eye", shape=Sizes(shape), k=as_int(k), dtype=as_dtype(dtype))


def meshgrid(*vectors: Operand, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Each of `vectors` repeated over the grid that they span.

    With `indexing` "ij", vector d runs along axis d; with "xy", the first two axes are swapped.
    """
    return call_many("meshgrid", *vectors, indexing=indexing) if vectors else ()
