"""Convolution, pooling and resizing.

`x` is [batch, channels, spatial...], with any number of spatial axes. A window moves by `strides` and has its
taps `dilations` apart; both have a number for each spatial axis, and are 1 by default. `pads` has the padding
before each spatial axis and then that after each. One integer stands for all of a list. A pool's window has
the shape `size`, and with `ceil_mode` the last one may stick out of the padding.
"""

from collections.abc import Sequence
from typing import Any, Literal

from tenfold.calls import Reals, Sizes, call
from tenfold.operands import as_int, as_ints, as_tensor, is_scalar
from tenfold.values import Axes, Operand, Shape, Tensor


def _each(value: Any, count: int) -> Any:
    return [value] * count if is_scalar(value) else value


def _window(x: Tensor, strides: Axes, pads: Shape | None, dilations: Axes) -> dict[str, Any]:
    rank = x.ndim - 2
    steps = {"strides": as_ints(_each(strides, rank)), "dilations": as_ints(_each(dilations, rank))}
    return {**steps, "pads": Sizes(_each(pads, 2 * rank))}


def _pool(
    name: str, x: Operand, size: Shape, strides: Axes, pads: Shape | None, dilations: Axes, **flags: bool
) -> Tensor:
    image = as_tensor(x)
    window = _window(image, strides, pads, dilations)
    return call(
        name, image, size=Sizes(_each(size, image.ndim - 2)), **window, **{k: bool(flags[k]) for k in flags}
    )


def conv(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    strides: Axes = None,
    pads: Shape | None = None,
    dilations: Axes = None,
    groups: int = 1,
) -> Tensor:
    """The cross-correlation of `x` with `weight`, [outputs, channels / groups, window...], from `bias`,
    [outputs].

    Channels and outputs are divided into `groups`, and an output reads only the channels of its own.
    """
    image = as_tensor(x)
    return call(
        "conv", image, weight, bias, **_window(image, strides, pads, dilations), groups=as_int(groups)
    )


def integer_conv(
    x: Operand,
    weight: Operand,
    x_zero: Operand | None = None,
    weight_zero: Operand | None = None,
    bias: Operand | None = None,
    strides: Axes = None,
    pads: Shape | None = None,
    dilations: Axes = None,
    groups: int = 1,
) -> Tensor:
    """conv(`x` - `x_zero`, `weight` - `weight_zero`, `bias`) in int32, for operands of int8 or uint8.

    A zero point has the type of its operand, and is broadcast to it. `groups` is as in conv.
    """
    image = as_tensor(x)
    window = _window(image, strides, pads, dilations)
    return call("integer_conv", image, weight, x_zero, weight_zero, bias, **window, groups=as_int(groups))


def conv_transpose(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    strides: Axes = None,
    pads: Shape | None = None,
    dilations: Axes = None,
    groups: int = 1,
) -> Tensor:
    """The transpose of the conv with this window and these `groups`, applied to `x`, plus `bias`.

    `weight` is [channels, outputs / groups, window...]. Pads crop the result, and negative ones extend it.
    """
    image = as_tensor(x)
    window = _window(image, strides, pads, dilations)
    return call("conv_transpose", image, weight, bias, **window, groups=as_int(groups))


def max_pool(
    x: Operand,
    size: Shape,
    strides: Axes = None,
    pads: Shape | None = None,
    dilations: Axes = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The greatest element of `x` in each window."""
    return _pool("max_pool", x, size, strides, pads, dilations, ceil_mode=ceil_mode)


def sum_pool(
    x: Operand,
    size: Shape,
    strides: Axes = None,
    pads: Shape | None = None,
    dilations: Axes = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The sum of `x` in each window."""
    return _pool("sum_pool", x, size, strides, pads, dilations, ceil_mode=ceil_mode)


def average_pool(
    x: Operand,
    size: Shape,
    strides: Axes = None,
    pads: Shape | None = None,
    dilations: Axes = None,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Tensor:
    """The mean of `x` in each window.

    With `count_include_pad`, padding counts as zeros; otherwise not at all.
    """
    flags = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool("average_pool", x, size, strides, pads, dilations, **flags)


def resize(
    x: Operand,
    shape: Shape,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinates: str = "half_pixel",
    scales: Sequence[float] = (),
    rounding: str = "round_prefer_floor",
    cubic_a: float = -0.75,
    exclude_outside: bool = False,
) -> Tensor:
    """`x`, of any rank, resampled to `shape` by `mode`. Edges repeat.

    `coordinates` says where element i of an axis of new size m lies on the old axis of size n, with the scale
    s:

    - "half_pixel": at (i + 1/2) / s - 1/2
    - "pytorch_half_pixel": likewise, but at 0 if m is 1
    - "half_pixel_symmetric": likewise, but moved so that the two axes have one centre
    - "tf_half_pixel_for_nn": at (i + 1/2) / s
    - "asymmetric": at i / s
    - "align_corners": at i (n - 1) / (m - 1)

    `scales` has s for each axis, and is m / n by default. `rounding` picks the nearest element:
    "round_prefer_floor", "round_prefer_ceil", "floor" or "ceil". `cubic_a` is the slope of the cubic kernel
    at 1. With `exclude_outside`, taps beyond an edge are left out, and the others weigh more.
    """
    grid = {"shape": Sizes(shape), "coordinates": coordinates, "scales": Reals(scales), "rounding": rounding}
    return call("resize", x, mode=mode, cubic_a=float(cubic_a), exclude_outside=bool(exclude_outside), **grid)


def fold_windows(
    columns: Operand,
    image: Shape,
    size: Shape,
    strides: Sequence[int] = (),
    pads: Shape = (),
    dilations: Sequence[int] = (),
) -> Tensor:
    """The image of the spatial shape `image` in which windows of `size`, with `strides`, `pads` and
    `dilations`, are added up where they overlap.

    `columns`, [batch, channels * taps, positions], has their elements.
    """
    return call(
        "fold_windows",
        columns,
        image=Sizes(image),
        size=Sizes(size),
        strides=as_ints(strides),
        pads=Sizes(pads),
        dilations=as_ints(dilations),
    )


def argmax_pool(
    x: Operand,
    size: Shape,
    strides: Axes = None,
    pads: Shape | None = None,
    dilations: Axes = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The int64 place of the first greatest element in each window, row-major in the spatial axes of `x`."""
    return _pool("argmax_pool", x, size, strides, pads, dilations, ceil_mode=ceil_mode)
