"""NumPy's functions, as a table onto the library. Each entry takes only the arguments that it implements."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT64, is_float
from tenfold.errors import Unsupported
from tenfold.operands import as_list, as_operand, as_tensor, common_dtype, normalize_axes
from tenfold.tracing.sizes import concrete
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


def _dot(a: Any, b: Any) -> Any:
    a, b = _array(a), _array(b)
    if a.ndim > 1 and b.ndim > 2:
        raise Unsupported("cannot trace np.dot with a stack of matrices on the right: use @ or np.einsum")
    return a * b if 0 in (a.ndim, b.ndim) else a @ b


def _like(fill: Any) -> Callable[..., Tensor]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, fill, dtype, shape=shape)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    like = _array(a)
    return ops.broadcast_to(
        ops.asarray(fill_value, dtype or like.dtype), like.shape if shape is None else shape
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
    if not is_float(a.dtype) and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)
    return ops.astype(
        ops.round(a * scale) / scale if decimals >= 0 else ops.round(a / scale) * scale, a.dtype
    )


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return ops.clip(_array(a), a_min if min is None else min, a_max if max is None else max)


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
    np.dot: _dot,
    np.outer: lambda a, b: ops.reshape(_array(a), (-1, 1)) * ops.reshape(_array(b), -1),
    np.einsum: lambda equation, *operands, optimize=False: ops.einsum(equation, *operands),
    np.where: lambda condition, x, y: ops.where(_array(condition) != 0, *_arrays([x, y])),
    np.clip: _clip,
    np.round: _round,
    np.diff: _diff,
    np.roll: _roll,
    np.pad: _pad,
    np.concatenate: lambda arrays, axis=0: ops.concatenate(_arrays(arrays), axis),
    np.stack: lambda arrays, axis=0: ops.stack(_arrays(arrays), axis),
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
    np.copy: _array,
    np.shape: lambda a: _array(a).shape,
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
