"""What stands between the brackets of `x[key]`."""

import math
from itertools import chain, repeat
from typing import Any

from tenfold.dtypes import BOOL, INT64, is_integer
from tenfold.errors import Unsupported
from tenfold.operands import as_expr, as_operand, dtype_of, is_scalar
from tenfold.tracing.trace import require, shape_of
from tenfold.values import Tensor


def checked(x: Tensor, parts: list[Any]) -> tuple[Any, ...]:
    """The key, with each single index checked against its axis. It never picks a bare element."""
    widths = [_width(part) for part in parts]
    axis, key = 0, []
    for part, width in zip(parts, widths, strict=True):
        if is_scalar(part) and axis < x.ndim:
            if not is_integer(dtype_of(part)):
                raise Unsupported(f"cannot trace an index of the type {dtype_of(part)}")
            index, size = as_expr(part, INT64), shape_of(x)[axis]
            lowest = 0 if dtype_of(part).kind == "u" else -size
            require((index >= lowest) & (index < size), f"an index is out of range for axis {axis}")
            part = index
        elif _is_array(part) and sum(map(_is_array, parts)) == 1 and axis < x.ndim:
            is_empty = math.prod(shape_of(part)) == 0  # Where `x` is empty, no element of the result checks.
            require((shape_of(x)[axis] > 0) | is_empty, f"an index is out of range for the empty axis {axis}")
        key.append(part)
        axis += max(x.ndim - sum(widths), 0) if part is ... else width
    return (*key, ...) if all(map(is_scalar, key)) else tuple(key)


def require_broadcast(value: Tensor, x: Tensor, key: Any, may_drop_axes: bool = False) -> None:
    """That `value` broadcasts to `x[key]`. A write checks that too, but not where it is empty."""
    if not value.ndim:
        return
    sizes, places = shape_of(value), shape_of(x[key])
    is_one_mask = len(key) == 1 and _width(key[0]) == x.ndim and getattr(key[0], "dtype", None) == BOOL
    message = "a value does not broadcast to the place that it is written to"
    require(len(sizes) <= len(places) or (may_drop_axes and not is_one_mask), message)
    for size, place in zip(reversed(sizes), chain(reversed(places), repeat(1)), strict=False):
        require((size == place) | (size == 1), message)


def _is_array(part: Any) -> bool:
    return not (part is None or part is ... or isinstance(part, slice) or is_scalar(part))


def _width(part: Any) -> int:
    """How many axes it indexes."""
    if not _is_array(part):
        return int(part is not None and part is not ...)
    index = as_operand(part)
    return int(index.ndim) if index.dtype == BOOL else 1
