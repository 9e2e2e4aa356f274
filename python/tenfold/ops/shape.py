"""Shapes and parts.

These rearrange, repeat, cut or extend a tensor, at places that don't depend on data.
"""

from collections.abc import Sequence
from typing import Literal

from tenfold.calls import Sizes, call, call_many
from tenfold.errors import InvalidModel
from tenfold.operands import as_int, as_ints, as_list, as_size, as_tensor, normalize_axes, promoted
from tenfold.values import Axes, Operand, Shape, Size, Tensor

# No axis is this long, so a slice clamps it to an end.
BEYOND_ANY_AXIS = 2**40


def reshape(x: Operand, shape: Shape) -> Tensor:
    """The elements of `x`, in row-major order, in `shape`. One size may be -1, and is then inferred."""
    return call("reshape", x, shape=Sizes(shape))


def squeeze(x: Operand, axis: Axes = None) -> Tensor:
    """`x` without `axis`, one or several of size 1. By default, without all that are known to have size 1."""
    tensor = as_tensor(x)
    ones = [d for d, size in enumerate(tensor.shape) if isinstance(size, int) and size == 1]
    return call("squeeze", tensor, axes=ones if axis is None else as_ints(axis))


def expand_dims(x: Operand, axis: int | Sequence[int]) -> Tensor:
    """`x` with new axes of size 1, which have the position or positions `axis` in the result."""
    tensor = as_tensor(x)
    shape = list(tensor.shape)
    for position in sorted(normalize_axes(axis, tensor.ndim + len(as_ints(axis)))):
        shape.insert(position, 1)
    return reshape(tensor, shape)


def transpose(x: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """`x` with its axes reordered: axis d of the result is axis `axes`[d] of x.

    By default they are reversed.
    """
    tensor = as_tensor(x)
    return call("transpose", tensor, axes=as_ints(range(tensor.ndim)[::-1] if axes is None else axes))


def swapaxes(x: Operand, first: int, second: int) -> Tensor:
    """`x` with the axes `first` and `second` exchanged."""
    tensor = as_tensor(x)
    (a,), (b,) = normalize_axes(first, tensor.ndim), normalize_axes(second, tensor.ndim)
    return transpose(tensor, [{a: b, b: a}.get(d, d) for d in range(tensor.ndim)])


def broadcast_to(x: Operand, shape: Shape) -> Tensor:
    """`x` repeated along its axes of size 1, and along new leading ones, to fill `shape`."""
    return call("broadcast_to", x, shape=Sizes(shape))


def tile(x: Operand, repeats: Shape) -> Tensor:
    """`x` repeated `repeats`[d] times along each axis d.

    The shorter of its shape and the list gains leading ones.
    """
    tensor, counts = as_tensor(x), as_list(repeats)
    if len(counts) > tensor.ndim:
        tensor = expand_dims(tensor, range(len(counts) - tensor.ndim))
    return call("tile", tensor, repeats=Sizes([1] * (tensor.ndim - len(counts)) + counts))


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Tensor:
    """`parts` joined along `axis`. Their other dimensions must agree."""
    return call("concatenate", *promoted(parts), axis=as_int(axis))


def stack(parts: Sequence[Operand], axis: int = 0) -> Tensor:
    """`parts`, which have one shape, joined along a new `axis`."""
    return concatenate([expand_dims(part, axis) for part in promoted(parts)], axis)


def split(x: Operand, sizes: Sequence[Size], axis: int = 0) -> tuple[Tensor, ...]:
    """`x` cut along `axis` into parts of the given `sizes`, which must add up to its size."""
    return call_many("split", x, sizes=Sizes(sizes), axis=as_int(axis))


def slice(x: Operand, starts: Shape, stops: Shape, axes: Axes = None, steps: Axes = None) -> Tensor:
    """`x`[`starts`:`stops`:`steps`] along each of `axes`: by default the first ones, with steps of 1.

    Negative places count from the end, and are then clamped to the axis.
    """
    count = len(as_list(starts))
    named = as_ints(range(count) if axes is None else axes)
    return call(
        "slice", x, starts=Sizes(starts), stops=Sizes(stops), axes=named, steps=as_ints(steps) or [1] * count
    )


def pick(x: Operand, index: Size, axis: int = 0) -> Tensor:
    """The slice of `x` at `index` along `axis`, without that axis. A negative index counts from the end."""
    return call("pick", x, index=as_size(index), axis=as_int(axis))


def flip(x: Operand, axis: Axes = None) -> Tensor:
    """`x` reversed along `axis`: one, several, or by default all."""
    tensor = as_tensor(x)
    axes = as_ints(range(tensor.ndim) if axis is None else axis)
    return slice(
        tensor, [BEYOND_ANY_AXIS] * len(axes), [-BEYOND_ANY_AXIS] * len(axes), axes, [-1] * len(axes)
    )


def pad(
    x: Operand,
    before: Shape,
    after: Shape,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    value: Operand | None = None,
) -> Tensor:
    """`x` with `before`[d] and `after`[d] more elements along each axis d; negative amounts crop.

    By `mode`, they are the "constant" `value` (0 by default), repeat the "edge", "reflect" about it, or
    "wrap" around.
    """
    tensor = as_tensor(x)
    if value is not None and mode != "constant":
        raise InvalidModel(f"only the mode 'constant' takes a value, not {mode!r}")
    fill = None if value is None else as_tensor(value, tensor.dtype)
    return call("pad", tensor, fill, before=Sizes(before), after=Sizes(after), mode=mode)


def tril(x: Operand, k: Size = 0) -> Tensor:
    """`x` with zeros above a diagonal of its last two axes: the one `k` places above the main one."""
    return call("triangle", x, k=as_size(k), upper=False)


def triu(x: Operand, k: Size = 0) -> Tensor:
    """`x` with zeros below a diagonal of its last two axes: the one `k` places above the main one."""
    return call("triangle", x, k=as_size(k), upper=True)


def depth_to_space(x: Operand, block: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    """Moves channels of `x`, [batch, channels, height, width], into squares of side `block`.

    In `mode` "DCR" the place in the square is the outer part of the channel index, and in "CRD" the inner
    part.
    """
    return call("depth_to_space", x, block=as_int(block), mode=mode)


def space_to_depth(x: Operand, block: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    """The inverse of depth_to_space, for the same `block` and `mode`, of `x`."""
    return call("space_to_depth", x, block=as_int(block), mode=mode)


def repeat(x: Operand, count: Size, axis: int) -> Tensor:
    """`x` with each element repeated `count` times in a row along `axis`."""
    tensor = as_tensor(x)
    (along,) = normalize_axes(axis, tensor.ndim)
    before, size, after = tensor.shape[:along], tensor.shape[along], tensor.shape[along + 1 :]
    copies = broadcast_to(expand_dims(tensor, along + 1), (*before, size, count, *after))
    return reshape(copies, (*before, size * count, *after))
