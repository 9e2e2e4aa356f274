"""NumPy's functions of single elements that are not ufuncs."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, INT64, is_float, is_integer
from tenfold.errors import InvalidModel
from tenfold.operands import (
    dtype_of,
    is_literal,
    is_weak,
)
from tenfold.tracing import composites
from tenfold.tracing.casts import array, floats, in_common_type
from tenfold.tracing.trace import require
from tenfold.values import Tensor


def _where(condition: Any, *sides: Any) -> Any:
    if len(sides) == 1:
        raise InvalidModel("np.where takes both of x and y, or neither")
    return ops.where(condition != 0, *in_common_type(sides)) if sides else _nonzero(condition)


def _nonzero(a: Tensor) -> tuple[Tensor, ...]:
    require(a.ndim > 0, "np.nonzero needs an array with an axis")
    return tuple(ops.nonzero(a))


def _round(a: Any, decimals: int = 0) -> Any:
    require(a.dtype != BOOL or decimals == 0, "bools cannot be rounded to decimals")
    return composites.round(ops.asarray(a, "float16" if a.dtype == BOOL else None), decimals)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if is_integer(a.dtype):  # A Python int beyond the type clips nothing.
        low = _at_most_as_far(low, int(np.iinfo(a.dtype).min), builtins.max, ops.maximum)
        high = _at_most_as_far(high, int(np.iinfo(a.dtype).max), builtins.min, ops.minimum)
    x, *bounds = in_common_type([a, *(bound for bound in (low, high) if bound is not None)])
    x = x if low is None else ops.maximum(x, bounds[0])
    return x if high is None else ops.minimum(x, bounds[-1])


def _at_most_as_far(bound: Any, end: int, of_literals: Any, of_sizes: Any) -> Any:
    if not is_weak(bound) or dtype_of(bound) != INT64:
        return bound
    return of_literals(bound, end) if is_literal(bound) else of_sizes(bound, builtins.min(end, 2**63 - 1))


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = b if is_weak(b) else floats(b)
    a = a if is_weak(a) and not is_weak(b) else array(a)
    b = b * 1.0 if is_weak(b) else b
    return ((abs(a - b) <= atol + rtol * abs(b)) & ~ops.isinf(b)) | (a == b)


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not is_float(x.dtype):
        return x
    most = float(np.finfo(x.dtype).max)
    high = ops.asarray(most if posinf is None else posinf, x.dtype)
    low = ops.asarray(-most if neginf is None else neginf, x.dtype)
    finite = ops.where(ops.isinf(x), ops.where(x > 0, high, low), x)
    return ops.where(x != x, nan, finite)


TABLE: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.nonzero: _nonzero,
    np.isclose: _isclose,
    np.nan_to_num: _nan_to_num,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
}
