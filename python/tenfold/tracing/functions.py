"""Finds a NumPy function in its family's table. Each entry takes only the arguments that it implements."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.errors import Unsupported
from tenfold.tracing import creation, elementwise, products, reductions, shapes
from tenfold.tracing.casts import array
from tenfold.tracing.trace import concrete, shape_of
from tenfold.values import Tensor

_TABLE = creation.TABLE | elementwise.TABLE | products.TABLE | reductions.TABLE | shapes.TABLE

# These give an array, and not a scalar, also where it has no axes.
GIVE_ARRAYS: set[Any] = {np.where, np.copy, np.tile, np.pad, np.roll, np.tensordot, np.broadcast_to}
GIVE_ARRAYS |= {np.zeros, np.ones, np.full, np.zeros_like, np.ones_like, np.full_like, np.empty_like}
# These let an array with no axes have the axis 0, or -1.
_TAKE_AXIS_0: set[Any] = {np.sum, np.prod, np.max, np.amax, np.min, np.amin, np.ptp, np.argmax, np.argmin}
_TAKE_AXIS_0 |= {np.any, np.all, np.nansum, np.count_nonzero, np.cumsum, np.cumprod}
_TAKE_AXIS_0 |= {np.squeeze, np.repeat, np.take}

# By their names in NumPy: parameters that take an array, and those that cannot stay symbolic.
_ARRAYS = {"a", "A", "arr", "array", "ary", "condition", "m", "v", "x"}
_INTEGERS = {"axis", "axes", "axis1", "axis2", "source", "destination", "decimals", "n", "offset", "keepdims"}


def viewed(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The argument whose memory the result may share, or None."""
    given = inspect.signature(_TABLE[function]).bind(*args, **kwargs).arguments
    if function is np.einsum:
        operand, *others = given["operands"]
        return None if others or _sums(given["equation"]) else operand
    first: Any = next(iter(given.values()), None)
    is_diagonal = function is np.diag and np.ndim(first) == 2
    is_unchanged = function is np.diff and given.get("n") == 0
    return first if function in shapes.VIEWS or is_diagonal or is_unchanged else None


def _sums(equation: str) -> bool:
    """Whether an einsum of one operand sums over an axis."""
    labels, arrow, kept = equation.partition("->")
    letters = [label for label in labels if label.isalpha()]
    return not set(letters) <= set(kept) if arrow else len(set(letters)) < len(letters)


def apply(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    if function not in _TABLE:
        raise Unsupported(f"cannot trace {name}")
    try:
        bound = inspect.signature(_TABLE[function]).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"cannot trace {name} with these arguments: {error}") from None
    for parameter, value in bound.arguments.items():
        if parameter in _ARRAYS and function is not np.isclose:
            bound.arguments[parameter] = array(value)
        elif parameter in ("arrays", "tup") and isinstance(value, Tensor):
            bound.arguments[parameter] = [value[row, ...] for row in range(concrete(shape_of(value)[0]))]
        elif parameter in _INTEGERS or (parameter == "k" and function in (np.diag, np.eye)):
            bound.arguments[parameter] = concrete(value)
    if function in _TAKE_AXIS_0 and not bound.args[0].ndim and bound.arguments.get("axis") in (0, -1):
        bound.arguments["axis"] = None
    return _TABLE[function](*bound.args, **bound.kwargs)
