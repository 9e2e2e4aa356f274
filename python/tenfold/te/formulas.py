"""Dimensions, inputs, and tensors defined by a formula for each element."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from tenfold import _compiler, ops
from tenfold.dtypes import as_dtype, to_native
from tenfold.errors import InvalidModel
from tenfold.operands import (
    as_expr,
    as_index,
    as_int,
    as_list,
    as_operand,
    as_sizes,
    common_dtype,
    element_index,
    located,
    settled_dtype,
)
from tenfold.te.reducers import Reduction, as_condition
from tenfold.values import Expr, Scalar, Shape, Size, Tensor

_unnamed = itertools.count()


def dim(name: str, estimate: int = 64) -> Expr:
    """A size that is known when the model runs.

    `estimate` is its typical value, which guides only the schedule.
    """
    return _named_dim(name, as_int(estimate))


@functools.cache
def _named_dim(name: str, estimate: int) -> Expr:
    return Expr(_compiler.dim(name, estimate), weak=True)


def placeholder(
    shape: Size | str | Sequence[Size | str], dtype: DTypeLike = "float32", name: str = ""
) -> Tensor:
    """An input of a graph. A str in `shape` stands for the dimension of that name."""
    sizes = as_sizes([dim(size) if isinstance(size, str) else size for size in as_list(shape)])
    with located():
        return Tensor(_compiler.placeholder(sizes, to_native(dtype), name or f"input{next(_unnamed)}"))


def reduce_axis(extent: Size, name: str = "k") -> Expr:
    """An index over [0, extent) for a reducer.

    The extent may use the result's indices and elements of tensors.
    """
    count = Expr(as_index(extent, "an extent"))
    return Expr(_compiler.axis(ops.maximum(count, 0)._raw, name), weak=True)


def compute(shape: Shape, formula: Callable[..., Any], name: str = "") -> Any:
    """The tensor whose element at (i, j, ...) is `formula(i, j, ...)`.

    The formula gives a scalar or a reduction. With tuples of them, the result is a tuple of tensors.
    """
    sizes = as_sizes(shape)
    axes = list(map(_compiler.axis, sizes, _index_names(formula, len(sizes))))
    body = formula(*(Expr(axis, weak=True) for axis in axes))
    if isinstance(body, Reduction):
        parts, is_tuple = body._parts, body._is_tuple
    else:
        if body is None:
            raise InvalidModel("the formula returns nothing")
        values = [as_operand(value) for value in as_list(body)]
        raw = [as_expr(value, settled_dtype([value]))._raw for value in values]
        parts, is_tuple = (raw, None, [], as_expr(True)._raw, []), isinstance(body, tuple | list)
    with located():
        results = tuple(map(Tensor, _compiler.compute(axes, *parts, name)))
    return results if is_tuple else results[0]


def _index_names(formula: Callable[..., Any], rank: int) -> list[str]:
    """The formula's own names for its indices."""
    if not callable(formula):
        raise InvalidModel(f"a formula must be a function of the indices, not {formula!r}")
    signature = inspect.signature(formula)
    try:
        bound = signature.bind(*range(rank))
    except TypeError:
        raise InvalidModel(f"the shape has {rank} axes, but the formula takes {signature}") from None
    names: list[str] = []
    for name, value in bound.arguments.items():
        names += [f"{name}{d}" for d in value] if isinstance(value, tuple) else [name]
    return names


def const(value: Scalar, dtype: DTypeLike | None = None) -> Expr:
    """A scalar of a fixed type: by default bool, int64 or float32, as the value is."""
    return as_expr(value, settled_dtype([as_operand(value)]) if dtype is None else as_dtype(dtype))


def lowest(dtype: DTypeLike) -> Expr:
    """The least value of a type: minus infinity for floats."""
    return Expr(_compiler.lowest(to_native(dtype)))


def highest(dtype: DTypeLike) -> Expr:
    """The greatest value of a type: infinity for floats."""
    return Expr(_compiler.highest(to_native(dtype)))


def select(condition: Scalar, a: Scalar, b: Scalar) -> Expr:
    """`a` if `condition` holds, and otherwise `b`. Only the chosen side's reads need be in bounds."""
    return ops.where(
        as_condition(condition, "a condition"), *(as_expr(v) if isinstance(v, Tensor) else v for v in (a, b))
    )


def fma(a: Scalar, b: Scalar, c: Scalar) -> Expr:
    """a * b + c, rounded once where the target can."""
    operands = [as_operand(value) for value in (a, b, c)]
    dtype = settled_dtype([*operands, 1.0])
    return Expr(_compiler.fma(*(as_expr(value, dtype)._raw for value in operands)))


def padded(x: Tensor, index: Scalar | Sequence[Scalar], fill: Scalar = 0) -> Expr:
    """The element of `x` at `index`, or `fill` outside it. The planner can turn the test into a margin."""
    if common_dtype([x, as_operand(fill)]) != x.dtype:
        raise InvalidModel(f"cannot pad {x} with {fill!r}: convert one to the other's type")
    places = element_index(tuple(map(as_expr, as_list(index))), x.shape)
    return Expr(x._raw.padded(places, as_expr(fill, x.dtype)._raw))


def require(condition: Scalar, message: str, *details: Size) -> None:
    """States a condition on dimensions, within a custom operator. "{}" in `message` stands for each detail.

    One that is false is an error now. One that can't be decided yet is tested on each call.
    """
    test = as_condition(condition, "a requirement")._raw
    if test.loads() or test.varies():
        raise InvalidModel(f"a requirement may use only dimensions, but is {test}")
    _compiler.require(test, message_with(message, details), as_sizes(details))


def message_with(message: str, details: Sequence[Any]) -> str:
    """`message` with every brace kept as text, but for the "{}" of each detail."""
    parts = message.split("{}") if details else [message]
    if len(parts) != len(details) + 1:
        raise InvalidModel(f"the message {message!r} has {len(parts) - 1} places for {len(details)} details")
    return "{}".join(part.replace("{", "{{").replace("}", "}}") for part in parts)
