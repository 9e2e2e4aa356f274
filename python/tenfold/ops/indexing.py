"""Indexing and scattering.

These read or update at places given by an integer tensor. A negative index counts from the end, and one that
is out of range fails the call. Updates to one place apply in order, with any number of threads, so in the
`mode` "update" the last wins. The other modes are "add", "mul", "min", "max" and "mean", which counts the
element itself too.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tenfold.calls import Sizes, call
from tenfold.dtypes import BOOL, INT64
from tenfold.errors import InvalidModel, Unsupported
from tenfold.operands import as_int, as_size, as_tensor, element_index, is_scalar
from tenfold.ops import logic, selection, shape
from tenfold.values import Expr, Operand, Size, Tensor

ScatterMode: TypeAlias = Literal["update", "add", "mul", "min", "max", "mean"]


def take(x: Operand, indices: Operand, axis: int | None = None) -> Tensor:
    """The slices of `x` at `indices` along `axis`, whose place the axes of the indices take.

    Without an axis, x is flattened first.
    """
    return call("take", shape.reshape(x, -1) if axis is None else x, indices, axis=as_int(axis or 0))


def take_along_axis(x: Operand, indices: Operand, axis: int) -> Tensor:
    """For each element of `indices`, the element of `x` at the same position but with that index along
    `axis`.

    Along the other axes the two are broadcast together.
    """
    return call("take_along_axis", x, indices, axis=as_int(axis))


def gather_elements(x: Operand, indices: Operand, axis: int) -> Tensor:
    """Like take_along_axis of `x` along `axis`, but with no broadcast: `indices` may be shorter along other
    axes.
    """
    places = as_tensor(indices)
    return call("gather_elements", x, places, axis=as_int(axis), shape=Sizes(places.shape))


def gather_nd(x: Operand, indices: Operand, batch_dims: int = 0) -> Tensor:
    """The slices of `x` whose leading coordinates lie along the last axis of `indices`.

    The first `batch_dims` axes are shared by both, and the coordinates address the axes after them.
    """
    return call("gather_nd", x, indices, batch_dims=as_int(batch_dims))


def advanced_index(x: Operand, indices: Sequence[Operand | None]) -> Tensor:
    """NumPy's `x`[i, :, j]. `indices` has a tensor for each leading axis, or None to keep the axis whole.

    They are broadcast together; their shape takes the place of the indexed axes if those are adjacent, or
    else comes first.
    """
    axes = [d for d, index in enumerate(indices) if index is not None]
    return call("advanced_index", x, *(indices[d] for d in axes), axes=axes)


def getitem(x: Tensor, key: Any) -> Any:
    """`x`[`key`], as in NumPy: integers, slices, None, ... and tensors or arrays of integers or bools.

    One scalar for each axis gives an element, which is a scalar. There only a Python integer may be negative.
    """
    parts = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(part, Expr) and part._raw.varies() for part in parts):
        if any(part is None or part is ... or isinstance(part, slice) for part in parts):
            raise InvalidModel(f"a formula reads single elements: give {x} a scalar index for each axis")
        return Expr(x._raw.load(element_index(key, x.shape)))
    if len(parts) == x.ndim and all(map(is_scalar, parts)):
        return Expr(x._raw.load(element_index(key, x.shape)))

    parts = [_as_place(part) for part in parts]
    masks = {
        place: part for place, part in enumerate(parts) if isinstance(part, Tensor) and part.dtype == BOOL
    }
    used = sum(
        masks[p].ndim if p in masks else part is not None and part is not ... for p, part in enumerate(parts)
    )
    if used > x.ndim or sum(part is ... for part in parts) > 1:
        raise InvalidModel(f"too many indices for {x}")
    parts = _without_masks(x, parts, x.ndim - used)
    ellipses = [place for place, part in enumerate(parts) if part is ...]
    arrays = [place for place, part in enumerate(parts) if isinstance(part, Tensor)]
    indexed = [place for place, part in enumerate(parts) if isinstance(part, Tensor | Expr)]
    for place in ellipses:
        parts[place : place + 1] = [slice(None)] * (x.ndim - used)
    result = _sliced(x, parts)
    if not arrays:
        for axis, part in reversed(list(enumerate(parts))):
            result = shape.pick(result, part, axis) if isinstance(part, Expr) else result
        return result

    axes = [d for d, part in enumerate(parts) if isinstance(part, Tensor | Expr)]
    gathered = advanced_index(result, [part if d in axes else None for d, part in enumerate(parts)])
    if axes[-1] - axes[0] == len(axes) - 1 and indexed[-1] - indexed[0] >= len(indexed):
        # An ellipsis separates indices even if it stands for no axis, which sends their shape first.
        front = range(axes[0], axes[0] + gathered.ndim - result.ndim + len(axes))
        return shape.transpose(gathered, [*front, *(d for d in range(gathered.ndim) if d not in front)])
    return gathered


def _as_place(part: Any) -> Any:
    """A fixed integer as an Expr, and other indices as tensors."""
    if part is None or part is ... or isinstance(part, slice):
        return part
    if is_scalar(part) and not (isinstance(part, Expr) and part._raw.loads()):
        return as_size(part)
    return as_tensor(np.empty(0, INT64) if isinstance(part, list) and not part else part)


def _without_masks(x: Tensor, parts: list[Any], skipped: int) -> list[Any]:
    """With the coordinates of each mask in its place. An ellipsis stands for `skipped` axes."""
    places, axis = [], 0
    for part in parts:
        if isinstance(part, Tensor) and part.dtype == BOOL:
            if part.ndim == 0:
                raise Unsupported("a mask with no axes cannot be an index")
            # Only equal shapes broadcast to each other.
            fitted = shape.broadcast_to(
                shape.broadcast_to(part, x.shape[axis : axis + part.ndim]), part.shape
            )
            coordinates = selection.nonzero(fitted)
            places += [shape.pick(coordinates, d) for d in range(part.ndim)]
            axis += part.ndim
        else:
            places.append(part)
            axis += skipped if part is ... else part is not None
    return places


def _sliced(x: Tensor, parts: list[Any]) -> Tensor:
    """`x` with the slices among `parts` applied, and a new axis for each None."""
    ranges = [
        (axis, *_bounds(part, x.shape[axis]))
        for axis, part in enumerate(part for part in parts if part is not None)
        if isinstance(part, slice) and any(v is not None for v in (part.start, part.stop, part.step))
    ]
    if ranges:
        axes, starts, stops, steps = zip(*ranges, strict=True)
        x = shape.slice(x, starts, stops, axes, steps)
    added = [axis for axis, part in enumerate(parts) if part is None]
    return shape.expand_dims(x, added) if added else x


def _bounds(part: Any, size: Size) -> tuple[Size, Size, int]:
    step = 1 if part.step is None else as_int(part.step)
    far = shape.BEYOND_ANY_AXIS if step > 0 else -shape.BEYOND_ANY_AXIS
    start, stop = -far if part.start is None else part.start, far if part.stop is None else part.stop
    if step < 0 and part.start is not None:
        # Backward from before the first element, Python takes nothing; the operator would start there.
        stop = logic.where(as_size(start) < -size, size, stop)
    return start, stop, step


def one_hot(indices: Operand, depth: Size, axis: int = -1) -> Tensor:
    """Whether each of `indices` names each place along a new `axis` of size `depth`.

    One out of range names none.
    """
    return call("one_hot", indices, depth=as_size(depth), axis=as_int(axis))


def scatter_nd(
    data: Operand, indices: Operand, updates: Operand, mode: ScatterMode = "update", index_axis: int = -1
) -> Tensor:
    """A copy of `data` in which slices are combined, by `mode`, with those of `updates`.

    The leading coordinates of each slice lie along the axis `index_axis` of `indices`. The updates have the
    other axes of the indices, and then those of a slice. If nothing else needs the data, and it is no input
    of the model, it is updated in place.
    """
    return call("scatter_nd", data, indices, updates, mode=mode, index_axis=as_int(index_axis))


def scatter_elements(
    data: Operand, indices: Operand, updates: Operand, axis: int = 0, mode: ScatterMode = "update"
) -> Tensor:
    """A copy of `data` in which each element of `updates` is combined, by `mode`, with one element.

    That is the one at the same position, but with the matching element of `indices` along `axis`. The indices
    are broadcast to the shape of the updates.
    """
    return call("scatter_elements", data, indices, updates, axis=as_int(axis), mode=mode)


def reverse_prefixes(x: Operand, lengths: Operand, axis: int, batch_axis: int) -> Tensor:
    """`x` with the first `lengths`[b] elements along `axis` reversed, for each place b along `batch_axis`."""
    return call("reverse_prefixes", x, lengths, axis=as_int(axis), batch_axis=as_int(batch_axis))
