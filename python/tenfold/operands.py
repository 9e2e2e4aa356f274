"""Turning what users pass, from Python numbers to NumPy arrays, into scalars, sizes and tensors."""

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tenfold import _compiler
from tenfold.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    as_dtype,
    holds,
    is_float,
    is_integer,
    promote,
    to_native,
)
from tenfold.errors import InvalidModel
from tenfold.values import Expr, Shape, Tensor


def located() -> _compiler.Source:
    """A `with` block whose nodes have the user's current line as their source."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tenfold."):
        frame = frame.f_back
    return _compiler.Source(f"{frame.f_code.co_filename}:{frame.f_lineno}")


def is_literal(value: object) -> bool:
    """Whether it is a Python number, which has no type of its own."""
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def is_weak(value: object) -> bool:
    return is_literal(value) or (isinstance(value, Expr) and value._weak)


def is_scalar(value: object) -> bool:
    return isinstance(value, Expr | int | float | np.generic)


def dtype_of(value: Any) -> DType:
    if is_literal(value):
        return BOOL if isinstance(value, bool) else INT64 if isinstance(value, int) else FLOAT64
    return as_dtype(value.dtype)


def common_dtype(operands: Sequence[Any]) -> DType:
    """NumPy's common type.

    Indices and dimensions count as int64 among integers, and as Python numbers otherwise.
    """
    strong = [dtype_of(value) for value in operands if not is_weak(value)]
    dtype = promote(strong or [BOOL])
    for value in filter(is_weak, operands):
        takes_any_integer = is_integer(dtype_of(value)) and (is_literal(value) or dtype == np.uint64)
        if not is_float(dtype) and not (takes_any_integer and is_integer(dtype)):
            dtype = promote([dtype, dtype_of(value)])
    return dtype


def settled_dtype(operands: Sequence[Any]) -> DType:
    """The type in which the operands are stored. Floats that have met no typed value become float32."""
    dtype = common_dtype(operands)
    return FLOAT32 if dtype == FLOAT64 and all(map(is_weak, operands)) else dtype


def constant(value: Any, dtype: DType) -> Expr:
    """A number in `dtype`."""
    number = value if is_literal(value) else float(value) if is_float(dtype_of(value)) else value.item()
    if isinstance(number, float) or is_float(dtype):
        return Expr(_compiler.real(to_native(dtype), float(number)))
    if not holds(dtype, number):
        raise InvalidModel(f"{number} does not fit in {dtype}: convert the other operand with .astype")
    return Expr(_compiler.integer(to_native(dtype), (number + 2**63) % 2**64 - 2**63))


def as_operand(value: Any) -> Any:
    """A scalar as it is, and anything else as a tensor."""
    if is_scalar(value) or isinstance(value, Tensor):
        return value
    if hasattr(value, "as_operand"):
        return value.as_operand()
    try:
        array = np.asarray(value)
    except (ValueError, InvalidModel):
        array = np.empty(0, object)
    if array.dtype.kind in "OUS":
        raise InvalidModel(f"expected a tensor, a number or an array of numbers, not {type(value).__name__}")
    array = array.astype(as_dtype(array.dtype), copy=False)
    with located():
        return Tensor(_compiler.constant(to_native(array.dtype), array.shape, array.tobytes(), "constant"))


def as_expr(value: Any, dtype: DType | None = None) -> Expr:
    """A scalar, converted to `dtype` if that is given. A tensor with no axes stands for its element."""
    value = as_operand(value)
    if isinstance(value, Tensor):
        if value.ndim > 0:
            raise InvalidModel(f"expected a scalar, not {value}: give it an index for each axis")
        value = Expr(value._raw.load([]))
    if isinstance(value, Expr):
        return value if dtype is None else value.astype(dtype)
    if dtype is None:
        return Expr(constant(value, dtype_of(value))._raw, weak=is_literal(value))
    return constant(value, dtype)


def as_tensor(value: Any, dtype: DType | None = None) -> Tensor:
    """A tensor, converted to `dtype` if that is given. A scalar becomes one with no axes."""
    value = as_operand(value)
    with located():
        if isinstance(value, Tensor):
            if dtype is None or dtype == value.dtype:
                return value
            attributes = _compiler.Attributes()
            attributes.set("dtype", to_native(dtype))
            return Tensor(_compiler.call("astype", [value._raw], attributes)[0])
        raw = as_expr(value, dtype or settled_dtype([value]))._raw
        if raw.varies():
            raise InvalidModel(f"expected a tensor, not the scalar {value}: build one with te.compute")
        if raw.value() is not None:
            return Tensor(_compiler.tensor_of(raw.dtype(), [], [raw]))
        return Tensor(_compiler.compute([], [raw], None, [], constant(True, BOOL)._raw, [], "scalar")[0])


def promoted(values: Iterable[Any]) -> list[Tensor]:
    """Tensors of one type."""
    operands = [as_operand(value) for value in values]
    dtype = settled_dtype(operands)
    return [as_tensor(value, dtype) for value in operands]


def as_index(value: Any, what: str = "an index") -> _compiler.Expr:
    scalar = as_expr(value)
    if not is_integer(scalar.dtype):
        raise InvalidModel(f"{what} must be an integer, but {scalar} is {scalar.dtype}; // divides integers")
    return scalar.astype(INT64)._raw


def as_size(value: Any) -> Expr:
    """An attribute that is an integer, or an expression in dimensions."""
    return Expr(as_index(value, "a size"))


def element_index(key: Any, shape: Sequence[Any]) -> list[_compiler.Expr]:
    """The index of one element. A negative Python integer counts from the end."""
    parts = key if isinstance(key, tuple) else (key,)
    from_end = {
        d for d, part in enumerate(parts[: len(shape)]) if isinstance(part, int | np.integer) and part < 0
    }
    return [as_index(shape[d] + part if d in from_end else part) for d, part in enumerate(parts)]


def as_list(values: Any) -> list[Any]:
    """The items of a sequence, or else the one value."""
    is_one = isinstance(values, str | Tensor) or getattr(values, "shape", None) == ()
    return list(values) if isinstance(values, Iterable) and not is_one else [values]


def as_sizes(shape: Shape) -> list[_compiler.Expr]:
    sizes = [as_index(size, "a size") for size in as_list(shape)]
    for size in sizes:
        if size.loads() or size.varies():
            raise InvalidModel(f"a size must be made of integers and dimensions, but is {size}")
    return sizes


def as_int(value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidModel(f"expected an integer, not {value!r}") from None
    if not holds(INT64, number):
        raise InvalidModel(f"{number} does not fit in int64")
    return number


def as_ints(values: Any) -> list[int]:
    return [] if values is None else [as_int(value) for value in as_list(values)]


def normalize_axes(axes: Any, rank: int) -> list[int]:
    """Positions in [0, rank), in the given order."""
    given = as_ints(axes)
    for axis in given:
        if not -rank <= axis < rank:
            raise InvalidModel(f"axis {axis} is out of range for a tensor of rank {rank}")
    positions = [axis % rank for axis in given]
    if len(set(positions)) < len(positions):
        raise InvalidModel(f"an axis is named twice in {given}")
    return positions
