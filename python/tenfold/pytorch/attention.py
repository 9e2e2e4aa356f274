"""ATen's attention, and the fused layers of torch.nn's transformers."""

import math
from typing import Any

from tenfold import ops
from tenfold.dtypes import BOOL
from tenfold.errors import Unsupported
from tenfold.pytorch.elementwise import Table
from tenfold.pytorch.layers import linear, widened


def _scores(query: Any, key: Any, scale: Any) -> Any:
    return query @ ops.swapaxes(key, -1, -2) * (query.shape[-1] ** -0.5 if scale is None else scale)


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
    query, key, value = map(widened, (query, key, value))
    if enable_gqa:
        key, value = (_with_heads(x, query.shape[-3]) for x in (key, value))
    scores = _scores(query, key, scale)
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
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """This and the next are what torch.nn's own layers call in inference. Their masks say what is hidden."""
    projected = map(linear, (query, key, value), ops.split(weight, [width] * 3), ops.split(bias, [width] * 3))
    q, k, v = (ops.swapaxes(widened(x).reshape(*x.shape[:2], heads, width // heads), 1, 2) for x in projected)
    scores = _scores(q, k, None)
    if mask is not None:
        is_padding = mask.ndim == 2 and mask_type == 1
        scores = ops.where((mask[:, None, None] if is_padding else mask) != 0, -math.inf, scores)
    weights = ops.softmax(scores)
    result = linear(ops.swapaxes(weights @ v, 1, 2).reshape(query.shape), out_weight, out_bias)
    return result, None if not need_weights else ops.mean(weights, 1) if average_attn_weights else weights


def _encoder_layer(x: Any, *args: Any) -> Any:
    attention, (use_gelu, norm_first, eps), norms, feed = args[:6], args[6:9], args[9:13], args[13:17]
    mask, mask_type = (*args[17:], None, None)[:2]
    attend: Any = _multi_head_attention
    sublayers: Any = (
        lambda y: attend(y, y, y, *attention, mask, False, False, mask_type)[0],
        lambda y: linear((ops.gelu if use_gelu else ops.relu)(linear(y, *feed[:2])), *feed[2:]),
    )
    for sublayer, scale, shift in zip(sublayers, norms[::2], norms[1::2], strict=True):
        inner = x + sublayer(ops.layer_norm(x, scale, shift, eps) if norm_first else x)
        x = inner if norm_first else ops.layer_norm(inner, scale, shift, eps)
    return x


ATTENTION: Table = {
    "_native_multi_head_attention": _multi_head_attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "scaled_dot_product_attention": _attention,
    "_scaled_dot_product_flash_attention_for_cpu": _flash_attention,
}
