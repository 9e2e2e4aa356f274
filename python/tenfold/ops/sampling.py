"""Sampling.

These read images, [batch, channels, spatial...], at places that come from data.
"""

from collections.abc import Sequence

from tenfold.calls import Sizes, call
from tenfold.operands import as_int, as_ints
from tenfold.values import Operand, Shape, Tensor


def grid_sample(
    x: Operand, grid: Operand, mode: str = "linear", padding: str = "zeros", align_corners: bool = False
) -> Tensor:
    """`x` at each point of `grid`, [batch, points..., coordinates], by the `mode` "nearest", "linear" or
    "cubic".

    The coordinates start with the last axis, and run from -1 to 1: between the outer edges of the image or,
    with `align_corners`, the centres of its outer elements. Beyond that, `padding` is "zeros", "border" or
    "reflection".
    """
    return call("grid_sample", x, grid, mode=mode, padding=padding, align_corners=bool(align_corners))


def affine_grid(theta: Operand, size: Shape, align_corners: bool = False) -> Tensor:
    """The grid for grid_sample, with the same `align_corners`, that maps the places of an image of the
    spatial shape `size` by the matrices `theta`, [batch, axes, axes + 1].
    """
    return call("affine_grid", theta, size=Sizes(size), align_corners=bool(align_corners))


def roi_align(
    x: Operand,
    boxes: Operand,
    images: Operand,
    size: Shape,
    scale: float = 1.0,
    samples: int = 0,
    mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    """For each of `boxes`, [regions, (x1, y1, x2, y2)], which lies in the image of `x` that `images` names, a
    grid of `size` cells.

    A cell has the `mode` "avg" or "max" of `samples` squared bilinear samples, or for 0 about one for each
    pixel. The boxes are multiplied by `scale` and, if `aligned`, moved back by half a pixel.
    """
    return call(
        "roi_align",
        x,
        boxes,
        images,
        size=Sizes(size),
        scale=float(scale),
        samples=as_int(samples),
        mode=mode,
        aligned=bool(aligned),
    )


def roi_max_pool(x: Operand, boxes: Operand, images: Operand, size: Shape, scale: float = 1.0) -> Tensor:
    """Like roi_align, with the same `boxes`, `images`, `size` and `scale`, but a cell has the greatest of the
    whole pixels of `x` that it touches, or 0 if there are none.
    """
    return call("roi_max_pool", x, boxes, images, size=Sizes(size), scale=float(scale))


def deform_conv(
    x: Operand,
    weight: Operand,
    offsets: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    strides: Sequence[int] = (),
    pads: Shape = (),
    dilations: Sequence[int] = (),
    groups: int = 1,
    offset_groups: int = 1,
) -> Tensor:
    """The conv of `x` with `weight`, `bias`, `strides`, `pads`, `dilations` and `groups`, in which each tap
    is moved by `offsets`, [batch, offset_groups * taps * axes, positions...], and multiplied by `mask`,
    [batch, offset_groups * taps, positions...], if it is given.

    Each of `offset_groups` runs of channels has its own.
    """
    return call(
        "deform_conv",
        x,
        weight,
        offsets,
        bias,
        mask,
        strides=as_ints(strides),
        pads=Sizes(pads),
        dilations=as_ints(dilations),
        groups=as_int(groups),
        offset_groups=as_int(offset_groups),
    )
