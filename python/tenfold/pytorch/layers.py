"""ATen's products, convolutions, pools, norms and attention. A result that is None cannot be used."""

import math
from typing import Any

from tenfold import ops, te
from tenfold.dtypes import BOOL, FLOAT32, is_float, promote
from tenfold.errors import Unsupported
from tenfold.pytorch.elementwise import Table
from tenfold.values import Tensor


def _addmm(bias: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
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


def _pool(pool: Any, x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, *flags: bool) -> Any:
    """In two dimensions, where the batch axis may be missing."""
    window = (_each(size, 2), _each(stride or size, 2), _each(padding, 2) * 2, _each(dilation, 2), *flags)
    return pool(x, *window) if x.ndim == 4 else pool(x[None], *window)[0]


def _max_pool(
    x: Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    return _pool(ops.max_pool, x, kernel_size, stride, padding, dilation, ceil_mode), None


def _average_pool(
    x: Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    if divisor_override is not None:
        return _pool(ops.sum_pool, x, kernel_size, stride, padding, 1, ceil_mode) / divisor_override
    return _pool(ops.average_pool, x, kernel_size, stride, padding, 1, ceil_mode, count_include_pad)


def _adaptive_average_pool(x: Tensor, output_size: Any) -> Any:
    """Window i of m, over an axis of size n, runs from floor(i n / m) up to ceil((i + 1) n / m)."""
    wide = ops.asarray(x, promote([x.dtype, FLOAT32]))

    def windows(place: Any) -> list[tuple[Any, Any]]:
        edges = zip(place, x.shape[-2:], output_size, strict=True)
        return [(i * n // m, -(-(i + 1) * n // m) - i * n // m) for i, n, m in edges]

    def mean(*index: Any) -> Any:
        (top, height), (left, width) = windows(index[-2:])
        row, column = te.reduce_axis(height), te.reduce_axis(width)
        return te.sum(wide[(*index[:-2], top + row, left + column)] / (height * width), axis=[row, column])

    return te.compute((*x.shape[:-2], *output_size), mean, name="adaptive_average_pool")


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
    return (
        ops.batch_norm(x, _or_filled(weight, x, 1), _or_filled(bias, x, 0), mean, variance, eps),
        None,
        None,
    )


def _group_norm(
    x: Tensor, weight: Any, bias: Any, n: Any, c: Any, pixels: Any, groups: int, eps: float
) -> Any:
    return ops.group_norm(x, groups, _or_filled(weight, x, 1), _or_filled(bias, x, 0), eps), None, None


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p != 0:
        raise Unsupported("dropout is not supported")
    query, key, value = (ops.asarray(x, promote([x.dtype, FLOAT32])) for x in (query, key, value))
    if enable_gqa:
        key, value = (_with_heads(x, query.shape[-3]) for x in (key, value))
    scores = query @ ops.swapaxes(key, -1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = ops.where(ops.tril(ops.ones(scores.shape[-2:], BOOL)), scores, -math.inf)
    if attn_mask is None:
        return ops.softmax(scores) @ value
    bias: Any = ops.where(attn_mask, 0.0, -math.inf) if attn_mask.dtype == BOOL else attn_mask
    # A query that may see no key gives zeros.
    visible = ops.where(ops.tril(ops.ones(scores.shape[-2:], BOOL)), bias, -math.inf) if is_causal else bias
    return ops.where(ops.max(visible, -1, keepdims=True) == -math.inf, 0, ops.softmax(scores + bias) @ value)


def _with_heads(x: Any, heads: Any) -> Any:
    """Each head repeated for the queries that share it."""
    *batch, own, length, width = x.shape
    repeated = ops.broadcast_to(x[..., None, :, :], (*batch, own, heads // own, length, width))
    return repeated.reshape(*batch, heads, length, width)


def _flash_attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    return _attention(query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=True), None


def _linear(x: Any, weight: Any, bias: Any = None) -> Tensor:
    return ops.matmul(x, weight.T, bias)


def _multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    *about_weights: Any,
) -> Any:
    """This and the next are what torch.nn's own layers call in inference."""
    if mask is not None:
        raise Unsupported("a mask is not supported")
    projected = map(
        _linear, (query, key, value), ops.split(weight, [width] * 3), ops.split(bias, [width] * 3)
    )
    by_head: Any = [ops.swapaxes(x.reshape(*x.shape[:2], heads, width // heads), 1, 2) for x in projected]
    return _linear(ops.swapaxes(_attention(*by_head), 1, 2).reshape(query.shape), out_weight, out_bias), None


def _encoder_layer(x: Any, *args: Any) -> Any:
    attention, (use_gelu, norm_first, eps), norms, feed, mask = (
        args[:6],
        args[6:9],
        args[9:13],
        args[13:17],
        args[17:18],
    )
    sublayers: Any = (
        lambda y: _multi_head_attention(y, y, y, *attention, *mask)[0],
        lambda y: _linear((ops.gelu if use_gelu else ops.relu)(_linear(y, *feed[:2])), *feed[2:]),
    )
    for sublayer, scale, shift in zip(sublayers, norms[::2], norms[1::2], strict=True):
        inner = x + sublayer(ops.layer_norm(x, scale, shift, eps) if norm_first else x)
        x = inner if norm_first else ops.layer_norm(inner, scale, shift, eps)
    return x


LAYERS: Table = {
    "mm": lambda a, b: a @ b,
    "bmm": lambda a, b: a @ b,
    "mv": lambda a, b: a @ b,
    "matmul": lambda a, b: a @ b,
    "addmm": _addmm,
    "linear": _linear,
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "avg_pool2d": _average_pool,
    "_adaptive_avg_pool2d": _adaptive_average_pool,
    "upsample_bilinear2d": _upsample("linear"),
    "upsample_trilinear3d": _upsample("linear"),
    "upsample_bicubic2d": _upsample("cubic"),
    "_native_batch_norm_legit_no_training": _batch_norm,
    "native_group_norm": _group_norm,
    "native_layer_norm": lambda x, shape, weight, bias, eps: (
        ops.layer_norm(x, weight, bias, eps, -len(shape)),
        None,
        None,
    ),
    "_native_multi_head_attention": _multi_head_attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "scaled_dot_product_attention": _attention,
    "_scaled_dot_product_flash_attention_for_cpu": _flash_attention,
}
