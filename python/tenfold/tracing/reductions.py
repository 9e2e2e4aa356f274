"""NumPy's sums, extremes, statistics and sorts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_float
from tenfold.errors import Unsupported
from tenfold.operands import (
    as_int,
    as_list,
    normalize_axes,
)
from tenfold.tracing import composites
from tenfold.tracing.casts import array, cast, floats
from tenfold.tracing.trace import require, shape_of
from tenfold.values import Tensor


def _summable(x: Any, dtype: Any) -> Tensor:
    if dtype is not None and np.dtype(dtype) == BOOL:
        raise Unsupported("cannot trace a sum or product in bool: use np.any or np.all")
    return cast(x, dtype or np.zeros(1, array(x).dtype).sum().dtype)


def _accumulating(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None, *, keepdims=False: reduce(_summable(a, dtype), axis, keepdims)


def _running(scan: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def along(a: Tensor, axis: Any = None, dtype: Any = None) -> Tensor:
        x = _summable(a, dtype)
        return scan(x.reshape(-1), 0) if axis is None else scan(x, axis)

    return along


def _of_truths(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, keepdims=False: reduce(a != 0, axis, keepdims)


def _reduced_sizes(a: Tensor, axis: Any) -> list[Any]:
    return [shape_of(a)[d] for d in (range(a.ndim) if axis is None else normalize_axes(axis, a.ndim))]


def _extreme(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def of_some(a: Tensor, axis: Any = None, *, keepdims: bool = False) -> Any:
        for size in _reduced_sizes(a, axis):
            require(size > 0, "an empty axis has no greatest or least element")
        return reduce(a, axis, keepdims)

    return of_some


def _along_one_axis(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis, keepdims: reduce(a, None if axis is None else as_int(axis), keepdims)


def _sum_of_squares(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    wide = FLOAT32 if x.dtype == np.float16 else x.dtype
    squares = cast(ops.square(cast(x, wide)), x.dtype)
    return cast(ops.sum(cast(squares, wide), axis, keepdims), x.dtype)


def _var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    x = floats(a, dtype)
    if x.dtype == np.float16:  # There NumPy's sums and squares soon overflow.
        count = cast(math.prod(_reduced_sizes(a, axis)), FLOAT64)
        mean = cast(cast(ops.sum(x, axis, True), FLOAT64) / count, x.dtype)
        squares = _sum_of_squares(cast(cast(x, FLOAT32) - mean, x.dtype), axis, keepdims)
        return cast(cast(squares, FLOAT64) / ops.maximum(count - ddof, 0), x.dtype)
    spread = ops.var(x, axis, keepdims)
    if isinstance(ddof, int) and ddof == 0:
        return spread
    count = cast(math.prod(_reduced_sizes(a, axis)), FLOAT64)
    total = ops.where(count == 0, 0, cast(spread, FLOAT64) * count)
    return cast(total / ops.maximum(count - ddof, 0), spread.dtype)


def _std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return ops.sqrt(_var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    require(axis is None or len(as_list(axis)) in (1, 2), "a norm takes one axis or two")
    is_vector = x.ndim == 1 if axis is None else len(as_list(axis)) == 1
    if ord is None or (is_vector and ord == 2):
        return ops.sqrt(_sum_of_squares(floats(x), axis, keepdims))
    if is_vector and ord in (1, math.inf):
        return ops.maximum((ops.sum if ord == 1 else ops.max)(abs(floats(x)), axis, keepdims), 0)
    raise Unsupported(f"cannot trace np.linalg.norm with ord={ord!r}")


def _nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return ops.sum(_summable(ops.where(a == a, a, ops.zeros((), a.dtype)), None), axis, keepdims)


def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not is_float(a.dtype):
        return ops.mean(floats(a), axis, keepdims)
    axis = None if not a.ndim and axis in (0, -1) else axis
    total = _nansum(a, axis, keepdims=keepdims)
    return total / ops.asarray(ops.sum(a == a, axis, keepdims), total.dtype)


def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    require(x.ndim == 1 and not is_float(x.dtype), "np.bincount needs a vector of integers")
    require(minlength >= 0, "minlength cannot be negative")
    if weights is not None:  # The type of a result cannot depend on a size.
        require(shape_of(x)[0] > 0, "np.bincount gives integers for no weights at all: test for that outside")
    ids = ops.asarray(x, INT64)
    length = ops.maximum(ops.max(ids), minlength - 1) + 1
    values = ops.ones(ids.shape, INT64) if weights is None else ops.asarray(weights, FLOAT64)
    is_one_each = values.ndim == 1 and shape_of(values)[0] == shape_of(ids)[0]
    require(is_one_each, "np.bincount needs one weight for each element")
    totals = ops.zeros(shape_of(ops.arange(length)), values.dtype)
    return ops.scatter_elements(totals, ops.asarray(ids, "uint64"), values, 0, "add")


def _argsort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    """The stable order is right for every `kind`."""
    x = cast(a, "uint8" if a.dtype == BOOL else None)
    return ops.argsort(x.reshape(-1) if axis is None or not x.ndim else x, axis or 0)


def _sort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, along = (a.reshape(-1), 0) if axis is None else (a, axis)
    return ops.take_along_axis(x, _argsort(x, along), along)


TABLE: dict[Any, Callable[..., Any]] = {
    np.sum: _accumulating(ops.sum),
    np.prod: _accumulating(ops.prod),
    np.cumsum: _running(ops.cumsum),
    np.cumprod: _running(ops.cumprod),
    np.mean: lambda a, axis=None, dtype=None, *, keepdims=False: ops.mean(floats(a, dtype), axis, keepdims),
    np.var: _var,
    np.std: _std,
    np.max: _extreme(ops.max),
    np.amax: _extreme(ops.max),
    np.min: _extreme(ops.min),
    np.amin: _extreme(ops.min),
    np.argmax: _extreme(_along_one_axis(ops.argmax)),
    np.argmin: _extreme(_along_one_axis(ops.argmin)),
    np.any: _of_truths(ops.max),
    np.all: _of_truths(ops.min),
    np.count_nonzero: _of_truths(ops.sum),
    np.linalg.norm: _norm,
    np.nansum: _nansum,
    np.nanmean: _nanmean,
    np.ptp: _extreme(lambda *args: ops.max(*args) - ops.min(*args)),
    np.trace: lambda a, offset=0: ops.sum(_summable(composites.diagonal(a, offset), None), -1),
    np.bincount: _bincount,
    np.sort: _sort,
    np.argsort: _argsort,
}
