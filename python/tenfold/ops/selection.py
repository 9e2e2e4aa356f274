"""Sorting and selection.

A NaN is greater than any number, and equal elements keep their order. The size of a result may depend on
data.
"""

from tenfold.calls import call, call_many
from tenfold.operands import as_int, as_size, as_tensor, normalize_axes
from tenfold.values import Operand, Size, Tensor


def argtopk(x: Operand, k: Size, axis: int = -1, largest: bool = True) -> Tensor:
    """The int64 places of the `k` greatest elements of `x` along `axis`, the greatest first, or without
    `largest` those of the least, the least first.
    """
    return call("argtopk", x, k=as_size(k), axis=as_int(axis), largest=bool(largest))


def nonzero(x: Operand) -> Tensor:
    """The int64 coordinates, [axes, count], of the elements of `x` that are not zero, in row-major order."""
    return call("nonzero", x)


def non_max_suppression(
    boxes: Operand, scores: Operand, limit: Operand, overlap: Operand, threshold: Operand | None = None
) -> Tensor:
    """For each image and class, goes through the `boxes`, [images, boxes, (y1, x1, y2, x2)], by falling
    `scores`, [images, classes, boxes], and keeps up to `limit` whose intersection over union with each kept
    one is at most `overlap`.

    Only scores above `threshold`, if it is given, count; these three are scalars. Gives [kept, (image, class,
    box)].
    """
    return call("non_max_suppression", boxes, scores, limit, overlap, threshold)


def argsort(x: Operand, axis: int = -1, descending: bool = False) -> Tensor:
    """The int64 places along `axis` that put `x` in rising order, or in falling order with `descending`."""
    tensor = as_tensor(x)
    return argtopk(tensor, tensor.shape[normalize_axes(axis, tensor.ndim)[0]], axis, descending)


def compress(condition: Operand, x: Operand, axis: int | None = None) -> Tensor:
    """The slices of `x` along `axis` for which the bool vector `condition` holds.

    Without an axis, x is flattened first.
    """
    return call(
        "compress", condition, as_tensor(x).reshape(-1) if axis is None else x, axis=as_int(axis or 0)
    )


def unique(x: Operand, axis: int | None = None, sorted: bool = True) -> tuple[Tensor, ...]:
    """The distinct slices of `x` along `axis`, or its distinct elements without one.

    They are `sorted`, or else in order of first appearance. Also gives the int64 place where each first
    appears, which of them each slice of x is, and their counts.
    """
    return call_many(
        "unique", as_tensor(x).reshape(-1) if axis is None else x, axis=as_int(axis or 0), sorted=bool(sorted)
    )
