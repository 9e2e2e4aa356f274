"""NumPy's functions, as a table onto the library. Each entry takes only the arguments that it implements."""

import builtins
import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_float, is_integer, promote
from tenfold.errors import InvalidModel, Unsupported
from tenfold.operands import (
    as_expr,
    as_int,
    as_list,
    as_operand,
    as_size,
    common_dtype,
    dtype_of,
    is_literal,
    is_weak,
    normalize_axes,
)
from tenfold.tracing import composites
from tenfold.tracing.assignment import fitted
from tenfold.tracing.casts import array, cast, operand, stored
from tenfold.tracing.trace import concrete, require, shape_of
from tenfold.values import Expr, Tensor


def _arrays(values: Sequence[Any]) -> list[Tensor]:
    operands = [as_operand(value) for value in values]
    dtype = common_dtype([dtype_of(value).type(0).item() if is_weak(value) else value for value in operands])
    return [operand(value, dtype) for value in operands]


def _floats(x: Any, dtype: Any = None) -> Tensor:
    if dtype is not None and not is_float(np.dtype(dtype)):
        raise Unsupported(f"cannot trace a mean in {np.dtype(dtype)}")
    return cast(x, dtype or (None if is_float(array(x).dtype) else FLOAT64))


def _summable(x: Any, dtype: Any) -> Tensor:
    if dtype is not None and np.dtype(dtype) == BOOL:
        raise Unsupported("cannot trace a sum or product in bool: use np.any or np.all")
    return cast(x, dtype or np.zeros(1, array(x).dtype).sum().dtype)


def _accumulating(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None, *, keepdims=False: reduce(_summable(a, dtype), axis, keepdims)


def _running(scan: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, dtype=None: scan(
        _summable(a.reshape(-1) if axis is None else a, dtype), axis or 0
    )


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
    x = _floats(a, dtype)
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
        return ops.sqrt(_sum_of_squares(_floats(x), axis, keepdims))
    if is_vector and ord in (1, math.inf):
        return ops.maximum((ops.sum if ord == 1 else ops.max)(abs(_floats(x)), axis, keepdims), 0)
    raise Unsupported(f"cannot trace np.linalg.norm with ord={ord!r}")


def _dot(a: Tensor, b: Tensor) -> Any:
    if 0 in (a.ndim, b.ndim):
        return a * b
    return _tensordot(a, b, (-1, -2)) if b.ndim > 2 else a @ b


def _like(fill: Any) -> Callable[..., Tensor]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, fill, dtype, shape=shape)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return _full(shape_of(a) if shape is None else shape, fill_value, dtype or a.dtype)


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", device: Any = None) -> Tensor:
    is_int = is_weak(fill_value) and dtype_of(fill_value) == INT64 and dtype is not None
    return fitted(operand(fill_value, np.dtype(dtype)) if is_int else cast(fill_value, dtype), as_list(shape))


def _along(axis: int, rank: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * normalize_axes(axis, rank)[0], part)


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
    for amount in np.array(pad_width, object).flat:
        require(amount >= 0, "np.pad cannot pad by a negative amount")
    fill = None if constant_values is None else stored(cast(constant_values, None), array.dtype)
    return ops.pad(array, list(before), list(after), mode, fill)


def _round(a: Any, decimals: int = 0) -> Any:
    require(a.dtype != BOOL or decimals == 0, "bools cannot be rounded to decimals")
    return composites.round(ops.asarray(a, "float16" if a.dtype == BOOL else None), decimals)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if is_integer(a.dtype):  # A Python int beyond the type clips nothing.
        low = _at_most_as_far(low, int(np.iinfo(a.dtype).min), builtins.max, ops.maximum)
        high = _at_most_as_far(high, int(np.iinfo(a.dtype).max), builtins.min, ops.minimum)
    x, *bounds = _arrays([a, *(bound for bound in (low, high) if bound is not None)])
    x = x if low is None else ops.maximum(x, bounds[0])
    return x if high is None else ops.minimum(x, bounds[-1])


def _at_most_as_far(bound: Any, end: int, of_literals: Any, of_sizes: Any) -> Any:
    if not is_weak(bound) or dtype_of(bound) != INT64:
        return bound
    return of_literals(bound, end) if is_literal(bound) else of_sizes(bound, builtins.min(end, 2**63 - 1))


def _where(condition: Any, *sides: Any) -> Any:
    if len(sides) == 1:
        raise InvalidModel("np.where takes both of x and y, or neither")
    return ops.where(condition != 0, *_arrays(sides)) if sides else _nonzero(condition)


def _nonzero(a: Tensor) -> tuple[Tensor, ...]:
    require(a.ndim > 0, "np.nonzero needs an array with an axis")
    return tuple(ops.nonzero(a))


def _argsort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    """The stable order is right for every `kind`."""
    x = cast(a, "uint8" if a.dtype == BOOL else None)
    return ops.argsort(x.reshape(-1), 0) if axis is None else ops.argsort(_at_least(1, x), axis)


def _sort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, along = (a.reshape(-1), 0) if axis is None else (a, axis)
    return ops.take_along_axis(x, _argsort(x, along), along)


def _concatenate(arrays: Any, axis: Any = 0) -> Tensor:
    parts = _arrays([array(part) for part in arrays])
    return ops.concatenate([part.reshape(-1) for part in parts] if axis is None else parts, axis or 0)


def _at_least(rank: int, a: Any) -> Tensor:
    return ops.expand_dims(a := array(a), range(rank - a.ndim))


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if not isinstance(indices_or_sections, Sequence) and not np.ndim(count := concrete(indices_or_sections)):
        return list(ops.split(ary, [ary.shape[axis] // int(count)] * int(count), axis))
    edges = pairwise([None, *indices_or_sections, None])
    return [ary[_along(axis, ary.ndim, slice(*pair))] for pair in edges]


def _windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axes(axis, x.ndim)
    for size, d in zip(as_list(window_shape), axes, strict=True):
        require((size >= 0) & (size <= shape_of(x)[d]), "a window is larger than its array")
        x = _moveaxis(ops.frames(x, size, 1, d), d + 1, -1)
    return x


def _diag(v: Any, k: int = 0) -> Any:
    require(v.ndim in (1, 2), "np.diag needs a vector or a matrix")
    if v.ndim == 2:
        return composites.diagonal(v, k)
    side = v.shape[0] + abs(k)
    return ops.where(
        ops.eye(side, side, k, BOOL), ops.pad(v, [max(k, 0)], [max(-k, 0)]), ops.zeros((), v.dtype)
    )


def _as_matrix(m: Tensor) -> Tensor:
    return ops.broadcast_to(m, shape_of(m) * 2) if m.ndim == 1 else m


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = _arrays([a, b])
    summed = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = list(ascii_lowercase[: a.ndim]), list(ascii_uppercase[: b.ndim])
    for d, e in zip(normalize_axes(summed[0], a.ndim), normalize_axes(summed[1], b.ndim), strict=True):
        require(shape_of(a)[d] == shape_of(b)[e], "the axes that are summed over differ in size")
        right[e] = left[d]
    kept = [letter for letter in left + right if (left + right).count(letter) == 1]
    return ops.einsum("{},{}->{}".format(*map("".join, (left, right, kept))), a, b)


def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    require(x.ndim == 1 and not is_float(x.dtype), "np.bincount needs a vector of integers")
    require(minlength >= 0, "minlength cannot be negative")
    ids = ops.asarray(x, INT64)
    length = ops.maximum(ops.max(ids), minlength - 1) + 1
    values = ops.ones(ids.shape, INT64) if weights is None else ops.asarray(weights, FLOAT64)
    is_one_each = values.ndim == 1 and shape_of(values)[0] == shape_of(ids)[0]
    require(is_one_each, "np.bincount needs one weight for each element")
    totals = ops.zeros(shape_of(ops.arange(length)), values.dtype)
    return ops.scatter_elements(totals, ops.asarray(ids, "uint64"), values, 0, "add")


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = b if is_weak(b) else _floats(b)
    a = a if is_weak(a) and not is_weak(b) else array(a)
    b = b * 1.0 if is_weak(b) else b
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
    if not is_float(a.dtype):
        return ops.mean(_floats(a), axis, keepdims)
    axis = None if not a.ndim and axis in (0, -1) else axis
    total = _nansum(a, axis, keepdims=keepdims)
    return total / ops.asarray(ops.sum(a == a, axis, keepdims), total.dtype)


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    bounds = [as_operand(bound) for bound in (start, step, 0 if stop is None else stop)]
    kind = promote([common_dtype(bounds), INT64])
    if is_float(kind) and dtype is not None and not is_float(np.dtype(dtype)):
        raise Unsupported(f"cannot trace np.arange of floats in {np.dtype(dtype)}")
    if is_float(kind):  # A length cannot be a float expression in sizes.
        bounds = [concrete(b) if isinstance(b, Expr) and not b._raw.loads() else b for b in bounds]
    require(step != 0, "the step of np.arange cannot be 0")
    first, stride, end = (as_expr(bound, kind) for bound in bounds)
    return cast(
        ops.arange(*((as_expr(0, kind), first) if stop is None else (first, end)), stride, kind), dtype
    )


def _on_counts(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A product of bools says whether any pair holds."""

    def on_any_type(*operands: Any) -> Any:
        arrays = _arrays([array(operand) for operand in operands])
        is_bool = arrays[0].dtype == BOOL
        return product(*(ops.asarray(x, INT64) for x in arrays)) != 0 if is_bool else product(*arrays)

    return on_any_type


matmul = _on_counts(ops.matmul)

# The results of these may share their memory with the argument.
_VIEWS: dict[Any, Callable[..., Any]] = {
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

_TABLE: dict[Any, Callable[..., Any]] = _VIEWS | {
    np.sum: _accumulating(ops.sum),
    np.prod: _accumulating(ops.prod),
    np.cumsum: _running(ops.cumsum),
    np.cumprod: _running(ops.cumprod),
    np.mean: lambda a, axis=None, dtype=None, *, keepdims=False: ops.mean(_floats(a, dtype), axis, keepdims),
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
    np.hstack: lambda tup: _concatenate([_at_least(1, part) for part in tup], int(array(tup[0]).ndim > 1)),
    np.column_stack: lambda tup: _concatenate(
        [x if x.ndim > 1 else x.reshape(-1, 1) for x in map(array, tup)], 1
    ),
    np.repeat: lambda a, repeats, axis=None: ops.repeat(
        a.reshape(-1) if axis is None else a, repeats, axis or 0
    ),
    np.diag: _diag,
    np.stack: lambda arrays, axis=0: ops.stack(_arrays([array(part) for part in arrays]), axis),
    np.tile: lambda A, reps: ops.tile(A, reps),
    np.tril: lambda m, k=0: ops.tril(_as_matrix(m), k),
    np.triu: lambda m, k=0: ops.triu(_as_matrix(m), k),
    np.take: lambda a, indices, axis=None: ops.take(a, indices, axis),
    np.take_along_axis: lambda arr, indices, axis=-1: ops.take_along_axis(arr, indices, axis),
    np.sort: _sort,
    np.argsort: _argsort,
    np.nonzero: _nonzero,
    np.meshgrid: lambda *xi, indexing="xy": ops.meshgrid(
        *(array(x).reshape(-1) for x in xi), indexing=indexing
    ),
    np.zeros_like: _like(0),
    np.empty_like: _like(0),
    np.ones_like: _like(1),
    np.full_like: _full_like,
    np.zeros: lambda shape, dtype=None: ops.zeros(shape, dtype or FLOAT64),
    np.ones: lambda shape, dtype=None, order="C", device=None: ops.ones(shape, dtype or FLOAT64),
    np.full: _full,
    np.eye: lambda N, M=None, k=0, dtype=FLOAT64, order="C", device=None: ops.eye(N, M, k, dtype),
    np.arange: _arange,
    np.astype: lambda x, dtype: cast(x, np.dtype(dtype)),
    np.size: lambda a: math.prod(shape_of(a)),
    np.copy: lambda a: a,
    np.shape: lambda a: shape_of(a),
    np.ndim: lambda a: array(a).ndim,
}

# These give an array, and not a scalar, also where it has no axes.
GIVE_ARRAYS: set[Any] = {np.where, np.copy, np.tile, np.pad, np.roll, np.tensordot, np.broadcast_to}
GIVE_ARRAYS |= {np.zeros, np.ones, np.full, np.zeros_like, np.ones_like, np.full_like, np.empty_like}
# These let an array with no axes have the axis 0, or -1.
_TAKE_AXIS_0 = {
    np.sum,
    np.prod,
    np.max,
    np.amax,
    np.min,
    np.amin,
    np.ptp,
    np.argmax,
    np.argmin,
    np.any,
    np.all,
}
_TAKE_AXIS_0 |= {np.nansum, np.count_nonzero, np.cumsum, np.cumprod, np.squeeze, np.repeat, np.take}

# By their names in NumPy: parameters that take an array, and those that cannot stay symbolic.
_ARRAYS = {"a", "A", "arr", "array", "ary", "condition", "m", "v", "x"}
_INTEGERS = {"axis", "axes", "axis1", "axis2", "source", "destination", "decimals", "n", "offset", "keepdims"}


def viewed(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The argument whose memory the result may share, or None."""
    given = inspect.signature(_TABLE[function]).bind(*args, **kwargs).arguments
    first: Any = next(iter(given.values()), None)
    if function is np.einsum:
        (operand, *others), (labels, arrow, kept) = given["operands"], given["equation"].partition("->")
        letters = [label for label in labels if label.isalpha()]
        sums = set(letters) - set(kept) if arrow else len(set(letters)) < len(letters)
        return None if others or sums else operand
    is_view = function in _VIEWS or (function is np.diag and np.ndim(first) == 2)
    return first if is_view or (function is np.diff and given.get("n") == 0) else None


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
