"""Reductions.

Each reduces `x` along `axis`: one axis, several, or by default all. With `exclude` it reduces the other axes
in their place, and with `keepdims` the reduced axes stay, with size 1. 16-bit floats accumulate in float32.
"""

from tenfold.calls import call
from tenfold.dtypes import BOOL, INT64
from tenfold.operands import as_int, as_tensor, normalize_axes
from tenfold.values import Axes, Operand, Tensor


def _reduce(name: str, x: Operand, axis: Axes, keepdims: bool, exclude: bool, **more: bool) -> Tensor:
    tensor = as_tensor(x)
    named = range(tensor.ndim) if axis is None else normalize_axes(axis, tensor.ndim)
    axes = [d for d in range(tensor.ndim) if (d in named) != bool(exclude)]
    return call(name, tensor, axes=axes, keepdims=bool(keepdims), **more)


def _counted(x: Operand) -> Tensor:
    tensor = as_tensor(x)
    return as_tensor(tensor, INT64) if tensor.dtype == BOOL else tensor


def sum(x: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The sum of `x`. An empty sum is 0, and bools are counted in int64."""
    return _reduce("sum", _counted(x), axis, keepdims, exclude)


def prod(x: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The product of `x`. An empty product is 1."""
    return _reduce("prod", _counted(x), axis, keepdims, exclude)


def max(x: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The greatest of `x`.

    A NaN wins, and an empty axis gives the lowest value. For bools: whether any holds.
    """
    return _reduce("max", x, axis, keepdims, exclude)


def min(x: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The least of `x`.

    A NaN wins, and an empty axis gives the highest value. For bools: whether all hold.
    """
    return _reduce("min", x, axis, keepdims, exclude)


def mean(x: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The mean of `x`. Integers round toward zero."""
    return _reduce("mean", x, axis, keepdims, exclude)


def var(x: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """The mean squared distance of `x` from its mean."""
    return _reduce("var", x, axis, keepdims, exclude)


def logsumexp(x: Operand, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """log(sum(exp(`x`))), without overflow."""
    return _reduce("logsumexp", x, axis, keepdims, exclude)


def argmax(
    x: Operand,
    axis: Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    select_last_index: bool = False,
) -> Tensor:
    """The int64 place of the greatest element of `x`. Several axes give the row-major place among them.

    Ties go to the first place, or to the last with `select_last_index`. A NaN wins, and an empty axis is an
    error.
    """
    return _reduce("argmax", x, axis, keepdims, exclude, select_last_index=bool(select_last_index))


def argmin(
    x: Operand,
    axis: Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    select_last_index: bool = False,
) -> Tensor:
    """Like argmax, with the same `select_last_index`, for the least element of `x`."""
    return _reduce("argmin", x, axis, keepdims, exclude, select_last_index=bool(select_last_index))


def cumsum(x: Operand, axis: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The running sum of `x` along one `axis`: without the element itself if `exclusive`, from the end if
    `reverse`.
    """
    return call("cumsum", _counted(x), axis=as_int(axis), exclusive=bool(exclusive), reverse=bool(reverse))


def cumprod(x: Operand, axis: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Like cumsum, with the same `axis`, `exclusive` and `reverse`, for the running product of `x`."""
    return call("cumprod", _counted(x), axis=as_int(axis), exclusive=bool(exclusive), reverse=bool(reverse))


def logcumsumexp(x: Operand, axis: int) -> Tensor:
    """log(cumsum(exp(`x`))) along one `axis`, without overflow."""
    return call("logcumsumexp", x, axis=as_int(axis), exclusive=False, reverse=False)
