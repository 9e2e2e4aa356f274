"""x[key] = value, as a new tensor."""

from collections.abc import Callable
from typing import Any

from tenfold import ops, te
from tenfold.dtypes import BOOL, INT64, is_integer
from tenfold.operands import as_int, as_tensor, is_literal, is_scalar
from tenfold.ops.indexing import ScatterMode
from tenfold.values import Expr, Tensor


def _parts(key: Any) -> list[Any]:
    return list(key) if isinstance(key, tuple) else [key]


def is_basic(key: Any) -> bool:
    """Whether NumPy gives a view for it."""
    return all(
        part is None or part is ... or isinstance(part, slice) or is_scalar(part) for part in _parts(key)
    )


def assigned(x: Tensor, key: Any, value: Any, mode: ScatterMode = "update") -> Tensor:
    """In any other `mode` than "update", each mention of an element counts, as in `np.add.at`."""
    new = as_tensor(int(value) if is_literal(value) and x.dtype.kind in "iu" else value, x.dtype)
    parts = _parts(key)
    is_forward = all(not isinstance(part, slice) or as_int(part.step or 1) > 0 for part in parts)
    if is_basic(key) and is_forward and mode == "update":
        return _assigned_to_box(x, parts, fitted(new, as_tensor(x[key]).shape))
    if is_basic(key) or any(part is None or part is ... or isinstance(part, slice) for part in parts):
        return assigned_through(x, lambda whole: as_tensor(whole[key]), new, mode)

    indices = list(map(as_tensor, parts))
    if len(parts) == 1 and indices[0].dtype == BOOL and new.ndim == 0 and mode == "update":
        mask = ops.broadcast_to(ops.broadcast_to(indices[0], x.shape[: indices[0].ndim]), indices[0].shape)
        return ops.where(ops.expand_dims(mask, range(mask.ndim, x.ndim)), new, x)
    if not all(is_integer(index.dtype) for index in indices):
        return assigned_through(x, lambda whole: whole[key], new, mode)
    shape = x[key].shape  # Whole slices move at once.
    places = [
        ops.broadcast_to(as_tensor(i, INT64), shape[: len(shape) - x.ndim + len(parts)]) for i in indices
    ]
    return ops.scatter_nd(x, ops.stack(places, -1), fitted(new, shape), mode)


def assigned_through(
    x: Tensor, view: Callable[[Tensor], Tensor], new: Tensor, mode: ScatterMode = "update"
) -> Tensor:
    """With `new` written to the elements that `view` picks."""
    places = view(ops.arange(x.size).reshape(x.shape))
    return ops.scatter_nd(x.reshape(x.size), places[..., None], fitted(new, places.shape), mode).reshape(
        x.shape
    )


def fitted(new: Tensor, shape: Any) -> Tensor:
    """A value may have more axes than its place, if those have size 1."""
    return ops.broadcast_to(
        ops.squeeze(new, range(new.ndim - len(shape))) if new.ndim > len(shape) else new, shape
    )


def _assigned_to_box(x: Tensor, parts: list[Any], new: Tensor) -> Tensor:
    """For integers and forward slices: each element comes from `new` or from `x`, so the write can fuse."""
    whole = [slice(None)] * (x.ndim - sum(part is not None and part is not ... for part in parts))
    at = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    parts = parts[:at] + whole + parts[at + 1 :]

    def element(*index: Expr) -> Expr:
        inside, source = te.const(True), list[Any]()
        axes = zip(index, x.shape, strict=True)
        for part in parts:
            if part is None:
                source.append(0)
                continue
            i, size = next(axes)
            given = (part.start if part.start is not None else 0) if isinstance(part, slice) else part
            first = te.select(given < 0, given + size, given)
            if isinstance(part, slice):
                offset, step = i - te.maximum(first, 0), as_int(part.step or 1)
                source.append(offset // step)
                inside &= offset % step == 0
            else:
                inside &= i == first
        for place, size in zip(source, new.shape, strict=True):
            inside &= (place >= 0) & (place < size)
        return te.select(inside, new[tuple(source)], x[index])

    result: Tensor = te.compute(x.shape, element, name="assign")
    return result
