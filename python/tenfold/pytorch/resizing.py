"""Where `interpolate` rounds an axis back to its old size, some of eager mode's kernels ignore the scale.

PyTorch's decompositions do not, so they are given the scales that those kernels use.
"""

import math
from collections.abc import Callable
from typing import Any

import torch

_aten = torch.ops.aten
_MODES = {
    _aten.upsample_nearest2d.vec: "nearest",
    _aten.upsample_nearest3d.vec: "nearest",
    _aten.upsample_linear1d.vec: "linear",
    _aten.upsample_bilinear2d.vec: "bilinear",
    _aten.upsample_trilinear3d.vec: "trilinear",
}


def _has_shortcuts(x: Any, scales: list[float]) -> bool:
    """Whether "nearest" takes the one kernel that does so. That also ignores the scale of a doubled axis."""
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
    if layout is not None and x.shape[1] > 3 and x.is_contiguous(memory_format=layout):
        return True
    return x.ndim == 4 and bool(
        sum(math.floor(n * s) for n, s in zip(x.shape[2:], scales, strict=True)) <= 128
    )


def _eager_scales(x: Any, mode: str, given: Any) -> Any:
    scales = list(given) if isinstance(given, list | tuple) else [given] * (x.ndim - 2)
    if given is None or not (mode == "nearest" or mode.endswith("linear")):
        return given
    used = list(scales)
    for axis, scale in enumerate(scales):
        for whole in (1, 2) if mode == "nearest" else (1,):
            size = x.shape[2 + axis]
            if whole < scale < whole + 0.5 and math.floor(size * scale) == size * whole:
                used[axis] = float(whole)
    return used if used != scales and (mode != "nearest" or _has_shortcuts(x, scales)) else given


def interpolate(
    input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", *rest: Any, **options: Any
) -> Any:
    """For a graph from dynamo, in place of PyTorch's."""
    scales = _eager_scales(input, mode, scale_factor)
    return torch.nn.functional.interpolate(input, size, scales, mode, *rest, **options)


def with_eager_scales(decompositions: Any) -> Any:
    """For an exported program. The scales come last in each operator."""

    def adjusted(decompose: Callable[..., Any], mode: str) -> Callable[..., Any]:
        return lambda x, *args: decompose(x, *args[:-1], _eager_scales(x, mode, args[-1]))

    for target, mode in _MODES.items():
        decompositions[target] = adjusted(decompositions[target], mode)
    return decompositions
