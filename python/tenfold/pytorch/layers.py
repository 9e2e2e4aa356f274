"""ATen's products, convolutions, pools and norms. A result that is None, or left off, cannot be used."""

import math
import operator
from functools import partial
from typing import Any

from tenfold import ops, te
from tenfold.dtypes import FLOAT32, is_float, promote
from tenfold.errors import Unsupported
from tenfold.pytorch.elementwise import Table
from tenfold.values import Tensor


def widened(x: Tensor) -> Tensor:
    """Halves work in float32."""
    return ops.asarray(x, promote([x.dtype, FLOAT32]))


def linear(x: Any, weight: Any, bias: Any = None) -> Tensor:
    return ops.matmul(x, weight.T, bias)


def _addmm(bias: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    if not is_float(a.dtype):
        alpha, beta = int(alpha), int(beta)
    if alpha == 1 and beta == 1:
        return ops.matmul(a, b, bias)
    return a @ b * alpha if beta == 0 else a @ b * alpha + bias * beta


def _each(values: Any, rank: int) -> list[Any]:
    return list(values) * (rank // len(values)) if isinstance(values, list | tuple) else [values] * rank


def _convolution(
    x: Tensor,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Tensor:
    strides, pads, dilations, extra = (
        _each(v, x.ndim - 2) for v in (stride, padding, dilation, output_padding)
    )
    if not transposed:
        return ops.conv(x, weight, bias, strides, pads * 2, dilations, groups)
    after = [pad - more for pad, more in zip(pads, extra, strict=True)]
    return ops.conv_transpose(x, weight, bias, strides, pads + after, dilations, groups)


def _pool(
    pool: Any, rank: int, x: Tensor, size: Any, stride: Any, pad: Any, dilation: Any, *flags: Any
) -> Any:
    """The batch axis may be missing."""
    window = (
        _each(size, rank),
        _each(stride or size, rank),
        _each(pad, rank) * 2,
        _each(dilation, rank),
        *flags,
    )
    return pool(x, *window) if x.ndim == rank + 2 else pool(x[None], *window)[0]


def _max_pool(
    rank: int,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    pools = (ops.max_pool, ops.argmax_pool)
    return [_pool(pool, rank, x, size, stride, padding, dilation, ceil_mode) for pool in pools]


def _average_pool(
    rank: int,
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    if divisor_override is not None:
        return _pool(ops.sum_pool, rank, x, size, stride, padding, 1, ceil_mode) / divisor_override
    return _pool(ops.average_pool, rank, x, size, stride, padding, 1, ceil_mode, count_include_pad)


def _adaptive_pool(x: Tensor, output_size: Any, *, is_mean: bool) -> Any:
    """Window i of m, over an axis of size n, runs from floor(i n / m) up to ceil((i + 1) n / m)."""
    rank, wide = len(output_size), widened(x)

    def element(*index: Any) -> Any:
        edges = zip(index[-rank:], x.shape[-rank:], output_size, strict=True)
        starts, lengths = zip(
            *[(i * n // m, -(-(i + 1) * n // m) - i * n // m) for i, n, m in edges], strict=True
        )
        axes = list(map(te.reduce_axis, lengths))
        value = wide[(*index[:-rank], *map(operator.add, starts, axes))]
        return te.sum(value / math.prod(lengths), axis=axes) if is_mean else te.max(value, axis=axes)

    return te.compute((*x.shape[:-rank], *output_size), element, name="adaptive_pool")


def _upsample(mode: Any) -> Any:
    def upsample(x: Tensor, size: Any, align_corners: bool, *scales: float | None) -> Tensor:
        if not is_float(x.dtype) or 0 < sum(scale is not None for scale in scales) < len(size):
            raise Unsupported("only floats, with all scales or none, are supported")
        given = () if align_corners or not scales or None in scales else (1, 1, *scales)
        coordinates = "align_corners" if align_corners else "half_pixel"
        return ops.resize(x, (*x.shape[:2], *size), mode, coordinates, [float(scale or 1) for scale in given])

    return upsample


def _or_filled(vector: Any, x: Tensor, fill: int) -> Any:
    return ops.full(x.shape[1], fill, x.dtype) if vector is None else vector


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> Any:
    return [ops.batch_norm(x, _or_filled(weight, x, 1), _or_filled(bias, x, 0), mean, variance, eps)]


def _fitted_batch_norm(
    x: Tensor, weight: Any, bias: Any, means: Any, variances: Any, training: bool, momentum: float, eps: float
) -> Any:
    """By the batch's own statistics, as instance norm is too. The running ones, if any, come last."""
    if not training:
        return [*_batch_norm(x, weight, bias, means, variances, momentum, eps), None, None, means, variances]
    mean, variance = (reduce(widened(x), 1, exclude=True) for reduce in (ops.mean, ops.var))
    count = math.prod((x.shape[0], *x.shape[2:]))
    pairs = [] if means is None else [(means, mean), (variances, variance * (count / (count - 1)))]
    running = [(1 - momentum) * old + momentum * new for old, new in pairs]
    return [
        *_batch_norm(x, weight, bias, mean, variance, momentum, eps),
        mean,
        ops.rsqrt(variance + eps),
        *running,
    ]


def _group_norm(
    x: Tensor, weight: Any, bias: Any, n: Any, c: Any, pixels: Any, groups: int, eps: float
) -> Any:
    return [ops.group_norm(x, groups, _or_filled(weight, x, 1), _or_filled(bias, x, 0), eps)]


def _grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    modes, paddings = ("linear", "nearest", "cubic"), ("zeros", "border", "reflection")
    return ops.grid_sample(x, grid, modes[mode], paddings[padding], align_corners)


def _fold(x: Tensor, image: Any, size: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    if x.ndim == 2:
        return _fold(x[None], image, size, dilation, padding, stride)[0]
    return ops.fold_windows(x, image, size, stride, list(padding) * 2, dilation)


def _distances(a: Any, b: Any, p: float, compute_mode: Any = None) -> Any:
    apart = abs(a[..., :, None, :] - b[..., None, :, :])
    if p in (0, math.inf):
        return ops.sum(apart != 0, -1) if p == 0 else ops.maximum(ops.max(apart, -1), 0)
    return ops.sqrt(ops.sum(apart * apart, -1)) if p == 2 else ops.sum(apart**p, -1) ** (1 / p)


LAYERS: Table = dict.fromkeys(("mm", "bmm", "mv", "dot", "matmul"), operator.matmul)
LAYERS |= {
    "addmm": _addmm,
    "addmv": lambda bias, a, b, **scales: _addmm(bias[..., None], a, b[:, None], **scales)[:, 0],
    "linear": linear,
    "_cdist_forward": _distances,
    "convolution": _convolution,
    "col2im": _fold,
    "max_pool2d_with_indices": partial(_max_pool, 2),
    "max_pool3d_with_indices": partial(_max_pool, 3),
    "avg_pool2d": partial(_average_pool, 2),
    "avg_pool3d": partial(_average_pool, 3),
    "_adaptive_avg_pool2d": partial(_adaptive_pool, is_mean=True),
    "_adaptive_avg_pool3d": partial(_adaptive_pool, is_mean=True),
    "adaptive_max_pool2d": lambda x, size: [_adaptive_pool(x, size, is_mean=False)],
    "adaptive_max_pool3d": lambda x, size: [_adaptive_pool(x, size, is_mean=False)],
    "upsample_bilinear2d": _upsample("linear"),
    "upsample_trilinear3d": _upsample("linear"),
    "upsample_bicubic2d": _upsample("cubic"),
    "grid_sampler_2d": _grid_sample,
    "grid_sampler_3d": _grid_sample,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "_native_batch_norm_legit_functional": _fitted_batch_norm,
    "_native_batch_norm_legit.no_stats": lambda x, w, b, *rest: _fitted_batch_norm(
        x, w, b, None, None, *rest
    ),
    "native_group_norm": _group_norm,
    "native_layer_norm": lambda x, shape, w, b, eps: [ops.layer_norm(x, w, b, eps, -len(shape))],
}
