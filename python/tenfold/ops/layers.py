"""Normalization and quantization.

Variances are taken about the mean, and 16-bit floats are worked on in float32.
"""

from numpy.typing import DTypeLike

from tenfold.calls import call
from tenfold.dtypes import FLOAT32, as_dtype, promote
from tenfold.operands import as_int, as_size, as_tensor, is_weak
from tenfold.values import Operand, Size, Tensor


def softmax(x: Operand, axis: int = -1) -> Tensor:
    """exp(`x`), divided by its sum along `axis`."""
    return call("softmax", x, axis=as_int(axis))


def log_softmax(x: Operand, axis: int = -1) -> Tensor:
    """The logarithm of the softmax of `x` along `axis`."""
    return call("log_softmax", x, axis=as_int(axis))


def batch_norm(
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    epsilon: Operand = 1e-5,
    axis: int = 1,
) -> Tensor:
    """(`x` - `mean`) / sqrt(`variance` + `epsilon`) * `scale` + `bias`.

    The four vectors have an element for each place along `axis`, and epsilon is a number or a tensor with no
    axes. The expansion "hoisted", for CPUs, takes the root once for each channel; "inline", for GPUs, for
    each element.
    """
    tensor = as_tensor(x)
    small = as_tensor(epsilon, promote([tensor.dtype, FLOAT32]) if is_weak(epsilon) else None)
    return call("batch_norm", tensor, scale, bias, mean, variance, small, axis=as_int(axis))


def layer_norm(
    x: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    epsilon: float = 1e-5,
    axis: int = -1,
) -> Tensor:
    """(`x` - mean) / sqrt(variance + `epsilon`) * `scale` + `bias`, with the statistics of `axis` and all
    later axes.

    Scale and bias are broadcast to x, and may be left out.
    """
    return call("layer_norm", x, scale, bias, epsilon=float(epsilon), axis=as_int(axis))


def rms_norm(x: Operand, scale: Operand | None = None, epsilon: float = 1e-5, axis: int = -1) -> Tensor:
    """`x` / sqrt(mean square + `epsilon`) * `scale`, with the mean over `axis` and all later axes.

    The scale is broadcast to x, and may be left out.
    """
    return call("rms_norm", x, scale, epsilon=float(epsilon), axis=as_int(axis))


def group_norm(x: Operand, groups: Size, scale: Operand, bias: Operand, epsilon: float = 1e-5) -> Tensor:
    """(`x` - mean) / sqrt(variance + `epsilon`) * `scale` + `bias`, for x of shape [batch, channels, ...].

    Each sample has statistics for each of `groups` runs of channels. Scale and bias have an element for each
    channel.
    """
    return call("group_norm", x, scale, bias, groups=as_size(groups), epsilon=float(epsilon))


def local_response_norm(
    x: Operand, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    """`x` / (`bias` + `alpha` * mean square) ^ `beta`, with the mean over the `size` nearest channels, axis
    1.
    """
    return call(
        "local_response_norm", x, size=as_int(size), alpha=float(alpha), beta=float(beta), bias=float(bias)
    )


def quantize(x: Operand, scale: Operand, zero_point: Operand) -> Tensor:
    """`x` / `scale`, rounded with ties to even, plus `zero_point`, saturated to the zero point's integer
    type.

    All three are broadcast together.
    """
    return call("quantize", x, scale, zero_point, saturate=True)


def dequantize(x: Operand, scale: Operand, zero_point: Operand) -> Tensor:
    """(`x` - `zero_point`) * `scale`, in the type of the scale. All three are broadcast together."""
    return call("dequantize", x, scale, zero_point)


def narrow(x: Operand, dtype: DTypeLike, saturate: bool = True, rounding: str = "up") -> Tensor:
    """`x` converted to the storage type `dtype`.

    Beyond its range, a float becomes the greatest with `saturate`, and otherwise infinite or a NaN if it can.
    `rounding`, "up", "down" or "nearest", is for float8_e8m0fnu alone.
    """
    return call("narrow", x, dtype=as_dtype(dtype), saturate=bool(saturate), rounding=rounding)


def pack_codes(
    codes: Operand, radix: int, group: int = 1, axis: int = -1, dtype: DTypeLike = "uint8"
) -> Tensor:
    """The uint8 `codes`, each below `radix`, packed along `axis` into words of the unsigned `dtype`.

    Each `group` of codes are the digits of one number, which takes as few bits as it can.
    """
    return call(
        "pack_codes",
        codes,
        radix=as_int(radix),
        group=as_int(group),
        axis=as_int(axis),
        dtype=as_dtype(dtype),
    )


def unpack_codes(words: Operand, count: Size, radix: int, group: int = 1, axis: int = -1) -> Tensor:
    """The `count` codes that pack_codes put into `words`, with the same `radix`, `group` and `axis`."""
    return call(
        "unpack_codes",
        words,
        count=as_size(count),
        radix=as_int(radix),
        group=as_int(group),
        axis=as_int(axis),
    )
