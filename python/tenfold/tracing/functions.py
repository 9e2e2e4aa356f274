"""NumPy's functions, as a table onto the library. Each entry takes only the arguments that it implements."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT64, INT64, is_float, promote
from tenfold.errors import InvalidModel, Unsupported
from tenfold.operands import as_list, as_operand, as_tensor, common_dtype, normalize_axes
from tenfold.tracing import composites
from tenfold.tracing.sizes import concrete, shape_of
from tenfold.values import Tensor


def _array(x: Any) -> Tensor:
    """A Python float becomes float64, as in NumPy."""
    return _arrays([x])[0]


def _arrays(values: Sequence[Any]) -> list[Tensor]:
    operands = [as_operand(value) for value in values]
    return [as_tensor(value, common_dtype(operands)) for value in operands]


def _floats(x: Any, dtype: Any = None) -> Tensor:
    return ops.asarray(x, dtype or (None if is_float(_array(x).dtype) else FLOAT64))


def _summable(x: Any, dtype: Any) -> Tensor:
    return ops.asarray(x, dtype or np.zeros(1, _array(x).dtype).sum().dtype)


def _accumulating(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None, *, keepdims=False: reduce(_summable(a, dtype), axis, keepdims)


def _running(scan: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None: scan(
        _summable(a.reshape(-1) if axis is None else a, dtype), axis or 0
    )


def _plain(reduce: Callable[..., Tensor], prepare: Callable[[Any], Any] = _array) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, keepdims=False: reduce(prepare(a), axis, keepdims)


def _var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    spread = ops.var(_floats(a, dtype), axis, keepdims)
    if isinstance(ddof, int) and ddof == 0:
        return spread
    count = math.prod(a.shape[d] for d in (range(a.ndim) if axis is None else normalize_axes(axis, a.ndim)))
    return spread * (count / ops.maximum(count - ddof, 0))


def _std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return ops.sqrt(_var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = x.ndim == 1 if axis is None else len(as_list(axis)) == 1
    if ord is None or (is_vector and ord == 2):
        return ops.sqrt(ops.sum(ops.square(_floats(x)), axis, keepdims))
    if is_vector and ord in (1, math.inf):
        return (ops.sum if ord == 1 else ops.max)(abs(_floats(x)), axis, keepdims)
    raise Unsupported(f"cannot trace np.linalg.norm with ord={ord!r}")


def _dot(a: Tensor, b: Tensor) -> Any:
    if 0 in (a.ndim, b.ndim):
        return a * b
    return _tensordot(a, b, (-1, -2)) if b.ndim > 2 else a @ b


def _like(fill: Any) -> Callable[..., Tensor]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, fill, dtype, shape=shape)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    like = _array(a)
    return ops.broadcast_to(
        ops.asarray(fill_value, dtype or like.dtype), shape_of(like) if shape is None else shape
    )


def _along(axis: int, rank: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * normalize_axes(axis, rank)[0], part)


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        later, earlier = a[_along(axis, a.ndim, slice(1, None))], a[_along(axis, a.ndim, slice(-1))]
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(a.reshape(-1), shift, 0).reshape(a.shape)
    for step, d in np.broadcast(np.array(as_list(shift), object), axis):
        cut = -step % ops.maximum(a.shape[d], 1)
        a = ops.concatenate([a[_along(d, a.ndim, part)] for part in (slice(cut, None), slice(cut))], d)
    return a


def _moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    moved = dict(zip(normalize_axes(destination, a.ndim), normalize_axes(source, a.ndim), strict=True))
    rest = (d for d in range(a.ndim) if d not in moved.values())
    return ops.transpose(a, [moved[d] if d in moved else next(rest) for d in range(a.ndim)])


def _squeeze(a: Any, axis: Any = None) -> Tensor:
    return ops.squeeze(
        a, [d for d, size in enumerate(a.shape) if concrete(size) == 1] if axis is None else axis
    )


def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Tensor:
    if mode not in ("constant", "edge", "reflect", "wrap") or isinstance(constant_values, tuple | list):
        raise Unsupported(f"cannot trace np.pad with the mode {mode!r} and these values")
    before, after = np.broadcast_to(np.array(pad_width, object), (array.ndim, 2)).T
    return ops.pad(array, list(before), list(after), mode, constant_values)


def _round(a: Any, decimals: int = 0) -> Any:
    return composites.round(ops.asarray(a, "float16" if a.dtype == BOOL else None), decimals)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return ops.clip(_array(a), a_min if min is None else min, a_max if max is None else max)


def _where(condition: Any, *sides: Any) -> Any:
    if len(sides) == 1:
        raise InvalidModel("np.where takes both of x and y, or neither")
    return ops.where(_array(condition) != 0, *_arrays(sides)) if sides else tuple(ops.nonzero(condition))


def _concatenate(arrays: Any, axis: Any = 0) -> Tensor:
    parts = _arrays([_array(part) for part in arrays])
    return ops.concatenate([part.reshape(-1) for part in parts] if axis is None else parts, axis or 0)


def _at_least(rank: int, a: Any) -> Tensor:
    return ops.expand_dims(a := _array(a), range(rank - a.ndim))


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if isinstance(indices_or_sections, int):
        return list(ops.split(ary, [ary.shape[axis] // indices_or_sections] * indices_or_sections, axis))
    edges = pairwise([None, *indices_or_sections, None])
    return [ary[_along(axis, ary.ndim, slice(*pair))] for pair in edges]


def _windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axes(axis, x.ndim)
    for size, d in zip(as_list(window_shape), axes, strict=True):
        x = _moveaxis(ops.frames(x, size, 1, d), d + 1, -1)
    return x


def _diag(v: Any, k: int = 0) -> Any:
    if v.ndim != 1:
        return composites.diagonal(v, k)
    side = v.shape[0] + abs(k)
    return ops.where(
        ops.eye(side, side, k, BOOL), ops.pad(v, [max(k, 0)], [max(-k, 0)]), ops.zeros((), v.dtype)
    )


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = _arrays([a, b])
    summed = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = list(ascii_lowercase[: a.ndim]), list(ascii_uppercase[: b.ndim])
    for d, e in zip(normalize_axes(summed[0], a.ndim), normalize_axes(summed[1], b.ndim), strict=True):
        right[e] = left[d]
    kept = [letter for letter in left + right if (left + right).count(letter) == 1]
    return ops.einsum("{},{}->{}".format(*map("".join, (left, right, kept))), a, b)


def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    ids = ops.asarray(x, INT64)
    length = ops.maximum(ops.max(ids), minlength - 1) + 1
    values = ops.ones(ids.shape, INT64) if weights is None else ops.asarray(weights, FLOAT64)
    totals = ops.zeros(shape_of(ops.arange(length)), values.dtype)
    return ops.scatter_elements(totals, ops.asarray(ids, "uint64"), values, 0, "add")


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = map(_floats, _arrays([a, b]))
    return ((abs(a - b) <= atol + rtol * abs(b)) & ~ops.isinf(b)) | (a == b)


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not is_float(x.dtype):
        return x
    most = float(np.finfo(x.dtype).max)
    ends = ops.where(
        x > 0,
        *(
            ops.asarray(y, x.dtype)
            for y in (most if posinf is None else posinf, -most if neginf is None else neginf)
        ),
    )
    return ops.where(x != x, nan, ops.where(ops.isinf(x), ends, x))


def _nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return ops.sum(_summable(ops.where(a == a, a, ops.zeros((), a.dtype)), None), axis, keepdims)


def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = _nansum(_floats(a), axis, keepdims=keepdims)
    return total / ops.asarray(ops.sum(a == a, axis, keepdims), total.dtype)


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    bounds = [as_operand(bound) for bound in (start, step, 0 if stop is None else stop)]
    return ops.asarray(ops.arange(start, stop, step, promote([common_dtype(bounds), INT64])), dtype)


def _on_counts(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A product of bools says whether any pair holds."""

    def on_any_type(*operands: Any) -> Any:
        arrays = _arrays([_array(operand) for operand in operands])
        is_bool = arrays[0].dtype == BOOL
        return product(*(ops.asarray(x, INT64) for x in arrays)) != 0 if is_bool else product(*arrays)

    return on_any_type


matmul = _on_counts(ops.matmul)

# The results of these may share their memory with the argument.
VIEWS: dict[Any, Callable[..., Any]] = {
    np.reshape: lambda a, shape: ops.reshape(a, shape),
    np.ravel: lambda a: ops.reshape(a, -1),
    np.transpose: lambda a, axes=None: ops.transpose(a, axes),
    np.swapaxes: lambda a, axis1, axis2: ops.swapaxes(a, axis1, axis2),
    np.moveaxis: _moveaxis,
    np.squeeze: _squeeze,
    np.expand_dims: lambda a, axis: ops.expand_dims(a, axis),
    np.broadcast_to: lambda array, shape: ops.broadcast_to(_array(array), shape),
    np.flip: lambda m, axis=None: ops.flip(m, axis),
    np.atleast_1d: lambda a: _at_least(1, a),
    np.atleast_2d: lambda a: _at_least(2, a),
    np.matrix_transpose: lambda x: ops.swapaxes(x, -1, -2),
    np.diagonal: composites.diagonal,
    np.split: _split,
    np.lib.stride_tricks.sliding_window_view: _windows,
}

_TABLE: dict[Any, Callable[..., Any]] = VIEWS | {
    np.sum: _accumulating(ops.sum),
    np.prod: _accumulating(ops.prod),
    np.cumsum: _running(ops.cumsum),
    np.cumprod: _running(ops.cumprod),
    np.mean: lambda a, axis=None, dtype=None, *, keepdims=False: ops.mean(_floats(a, dtype), axis, keepdims),
    np.var: _var,
    np.std: _std,
    np.max: _plain(ops.max),
    np.amax: _plain(ops.max),
    np.min: _plain(ops.min),
    np.amin: _plain(ops.min),
    np.argmax: _plain(ops.argmax),
    np.argmin: _plain(ops.argmin),
    np.any: _plain(ops.max, lambda a: a != 0),
    np.all: _plain(ops.min, lambda a: a != 0),
    np.count_nonzero: _plain(ops.sum, lambda a: a != 0),
    np.linalg.norm: _norm,
    np.nansum: _nansum,
    np.nanmean: _nanmean,
    np.ptp: _plain(lambda *args: ops.max(*args) - ops.min(*args)),
    np.trace: lambda a, offset=0: ops.sum(_summable(composites.diagonal(a, offset), None), -1),
    np.bincount: _bincount,
    np.dot: _on_counts(_dot),
    np.tensordot: lambda a, b, axes=2: _on_counts(partial(_tensordot, axes=axes))(a, b),
    np.outer: _on_counts(lambda a, b: a.reshape(-1, 1) * b.reshape(-1)),
    np.einsum: lambda equation, *operands, optimize=False: _on_counts(partial(ops.einsum, equation))(
        *operands
    ),
    np.where: _where,
    np.isclose: _isclose,
    np.nan_to_num: _nan_to_num,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.diff: _diff,
    np.roll: _roll,
    np.pad: _pad,
    np.concatenate: _concatenate,
    np.vstack: lambda tup: _concatenate([_at_least(2, part) for part in tup]),
    np.hstack: lambda tup: _concatenate([_at_least(1, part) for part in tup], int(_array(tup[0]).ndim > 1)),
    np.column_stack: lambda tup: _concatenate(
        [x if x.ndim > 1 else x.reshape(-1, 1) for x in map(_array, tup)], 1
    ),
    np.repeat: lambda a, repeats, axis=None: ops.repeat(
        a.reshape(-1) if axis is None else a, repeats, axis or 0
    ),
    np.diag: _diag,
    np.stack: lambda arrays, axis=0: ops.stack(_arrays([_array(part) for part in arrays]), axis),
    np.tile: lambda A, reps: ops.tile(A, reps),
    np.tril: lambda m, k=0: ops.tril(m, k),
    np.triu: lambda m, k=0: ops.triu(m, k),
    np.take: lambda a, indices, axis=None: ops.take(a, indices, axis),
    np.take_along_axis: lambda arr, indices, axis=-1: ops.take_along_axis(arr, indices, axis),
    np.sort: lambda a, axis=-1, *, stable=None: ops.take_along_axis(a, ops.argsort(a, axis), axis),
    np.argsort: lambda a, axis=-1, *, stable=None: ops.argsort(a, axis),
    np.nonzero: lambda a: tuple(ops.nonzero(a)),
    np.meshgrid: lambda *xi, indexing="xy": ops.meshgrid(*xi, indexing=indexing),
    np.zeros_like: _like(0),
    np.empty_like: _like(0),
    np.ones_like: _like(1),
    np.full_like: _full_like,
    np.zeros: lambda shape, dtype=FLOAT64: ops.zeros(shape, dtype),
    np.ones: lambda shape, dtype=None, order="C", device=None: ops.ones(shape, dtype or FLOAT64),
    np.full: lambda shape, fill_value, dtype=None, order="C", device=None: ops.broadcast_to(
        ops.asarray(fill_value, dtype or _array(fill_value).dtype), shape
    ),
    np.eye: lambda N, M=None, k=0, dtype=FLOAT64, order="C", device=None: ops.eye(N, M, k, dtype),
    np.arange: _arange,
    np.astype: lambda x, dtype: ops.asarray(x, dtype),
    np.size: lambda a: math.prod(shape_of(a)),
    np.copy: _array,
    np.shape: shape_of,
    np.ndim: lambda a: _array(a).ndim,
}


def apply(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    if function not in _TABLE:
        raise Unsupported(f"cannot trace {name}")
    try:
        inspect.signature(_TABLE[function]).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"cannot trace {name} with these arguments: {error}") from None
    return _TABLE[function](*args, **kwargs)
