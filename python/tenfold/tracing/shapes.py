"""NumPy's functions that move, pick or join elements."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL
from tenfold.errors import Unsupported
from tenfold.operands import (
    as_list,
    as_size,
    normalize_axes,
)
from tenfold.tracing import composites
from tenfold.tracing.casts import array, cast, in_common_type, stored
from tenfold.tracing.trace import concrete, require, shape_of
from tenfold.values import Tensor


def _along(axis: int, rank: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * normalize_axes(axis, rank)[0], part)


def _at_least(rank: int, a: Any) -> Tensor:
    x = array(a)
    return ops.expand_dims(x, range(rank - x.ndim))


def _moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    moved = dict(zip(normalize_axes(destination, a.ndim), normalize_axes(source, a.ndim), strict=True))
    rest = (d for d in range(a.ndim) if d not in moved.values())
    return ops.transpose(a, [moved[d] if d in moved else next(rest) for d in range(a.ndim)])


def _squeeze(a: Any, axis: Any = None) -> Tensor:
    if axis is None:
        axis = [d for d, size in enumerate(a.shape) if concrete(size) == 1]
    return ops.squeeze(a, axis)


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    is_count = not isinstance(indices_or_sections, Sequence) and not np.ndim(concrete(indices_or_sections))
    if is_count:
        count = int(concrete(indices_or_sections))
        return list(ops.split(ary, [ary.shape[axis] // count] * count, axis))
    edges = pairwise([None, *indices_or_sections, None])
    return [ary[_along(axis, ary.ndim, slice(*pair))] for pair in edges]


def _windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axes(axis, x.ndim)
    for size, d in zip(as_list(window_shape), axes, strict=True):
        require((size >= 0) & (size <= shape_of(x)[d]), "a window is larger than its array")
        x = _moveaxis(ops.frames(x, size, 1, d), d + 1, -1)
    return x


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    require(n == 0 or (n > 0 and a.ndim > 0), "np.diff needs an axis, and an order that is not negative")
    for _ in range(n):
        later, earlier = a[_along(axis, a.ndim, slice(1, None))], a[_along(axis, a.ndim, slice(-1))]
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(a.reshape(-1), shift, 0).reshape(a.shape)
    for step, d in np.broadcast(np.array(as_list(shift), object), axis):
        cut = -as_size(step) % ops.maximum(a.shape[d], 1)
        a = ops.concatenate([a[_along(d, a.ndim, part)] for part in (slice(cut, None), slice(cut))], d)
    return a


def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Tensor:
    if mode not in ("constant", "edge", "reflect", "wrap") or isinstance(constant_values, tuple | list):
        raise Unsupported(f"cannot trace np.pad with the mode {mode!r} and these values")
    before, after = np.broadcast_to(np.array(pad_width, object), (array.ndim, 2)).T
    for amount in np.array(pad_width, object).flat:
        require(amount >= 0, "np.pad cannot pad by a negative amount")
    fill = None if constant_values is None else stored(cast(constant_values, None), array.dtype)
    return ops.pad(array, list(before), list(after), mode, fill)


def _concatenate(arrays: Any, axis: Any = 0) -> Tensor:
    parts = in_common_type([array(part) for part in arrays])
    return ops.concatenate([part.reshape(-1) for part in parts] if axis is None else parts, axis or 0)


def _hstack(tup: Any) -> Tensor:
    parts = [_at_least(1, part) for part in tup]
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def _column_stack(tup: Any) -> Tensor:
    columns = [x if x.ndim > 1 else x.reshape(-1, 1) for x in map(array, tup)]
    return _concatenate(columns, 1)


def _repeat(a: Tensor, repeats: Any, axis: Any = None) -> Tensor:
    return ops.repeat(a.reshape(-1), repeats, 0) if axis is None else ops.repeat(a, repeats, axis)


def _meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    return ops.meshgrid(*(array(x).reshape(-1) for x in xi), indexing=indexing)


def _diag(v: Any, k: int = 0) -> Any:
    require(v.ndim in (1, 2), "np.diag needs a vector or a matrix")
    if v.ndim == 2:
        return composites.diagonal(v, k)
    side = v.shape[0] + abs(k)
    row = ops.pad(v, [max(k, 0)], [max(-k, 0)])
    return ops.where(ops.eye(side, side, k, BOOL), row, ops.zeros((), v.dtype))


def _as_matrix(m: Tensor) -> Tensor:
    return ops.broadcast_to(m, shape_of(m) * 2) if m.ndim == 1 else m


# The results of these may share their memory with the argument.
VIEWS: dict[Any, Callable[..., Any]] = {
    np.reshape: lambda a, shape: ops.reshape(a, shape),
    np.ravel: lambda a: ops.reshape(a, -1),
    np.transpose: lambda a, axes=None: ops.transpose(a, axes),
    np.swapaxes: lambda a, axis1, axis2: ops.swapaxes(a, axis1, axis2),
    np.moveaxis: _moveaxis,
    np.squeeze: _squeeze,
    np.expand_dims: lambda a, axis: ops.expand_dims(a, axis),
    np.broadcast_to: lambda array, shape: ops.broadcast_to(array, shape),
    np.flip: lambda m, axis=None: ops.flip(m, axis),
    np.atleast_1d: lambda a: _at_least(1, a),
    np.atleast_2d: lambda a: _at_least(2, a),
    np.matrix_transpose: lambda x: ops.swapaxes(x, -1, -2),
    np.diagonal: composites.diagonal,
    np.split: _split,
    np.lib.stride_tricks.sliding_window_view: _windows,
}

TABLE: dict[Any, Callable[..., Any]] = VIEWS | {
    np.diff: _diff,
    np.roll: _roll,
    np.pad: _pad,
    np.concatenate: _concatenate,
    np.vstack: lambda tup: _concatenate([_at_least(2, part) for part in tup]),
    np.hstack: _hstack,
    np.column_stack: _column_stack,
    np.stack: lambda arrays, axis=0: ops.stack(in_common_type([array(part) for part in arrays]), axis),
    np.repeat: _repeat,
    np.tile: lambda A, reps: ops.tile(A, reps),
    np.meshgrid: _meshgrid,
    np.diag: _diag,
    np.tril: lambda m, k=0: ops.tril(_as_matrix(m), k),
    np.triu: lambda m, k=0: ops.triu(_as_matrix(m), k),
    np.take: lambda a, indices, axis=None: ops.take(a, indices, axis),
    np.take_along_axis: lambda arr, indices, axis=-1: ops.take_along_axis(arr, indices, axis),
    np.size: lambda a: math.prod(shape_of(a)),
    np.shape: lambda a: shape_of(a),
    np.ndim: lambda a: array(a).ndim,
}
