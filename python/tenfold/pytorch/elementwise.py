"""ATen's elementwise operators and reductions, as tables onto the library.

A key is "name.overload", or a bare name for its usual overloads. Each entry takes only the arguments that it
implements. Entries of `IN_RESULT_TYPE` get their tensors in the type of the result, which is PyTorch's
promotion, and those of `COMPARISONS` in PyTorch's common type of the two.
"""

import math
from collections.abc import Callable
from typing import Any

from tenfold import ops
from tenfold.calls import call
from tenfold.dtypes import is_float
from tenfold.operands import as_list, as_tensor, common_dtype
from tenfold.tracing import composites
from tenfold.values import Tensor

Table = dict[str, Callable[..., Any]]

_SAME_NAME = """abs sign reciprocal sqrt rsqrt exp expm1 log log2 log10 log1p erf sin cos tan sinh cosh
tanh sigmoid relu mish maximum minimum bitwise_and bitwise_or bitwise_xor bitwise_not"""
_RENAMED = """mul:multiply neg:negative asin:arcsin acos:arccos atan:arctan asinh:arcsinh acosh:arccosh
bitwise_left_shift:left_shift bitwise_right_shift:right_shift
atanh:arctanh silu:swish hardswish:hard_swish __lshift__:left_shift __rshift__:right_shift"""


def _scaled(x: Any, factor: Any) -> Any:
    return x if isinstance(factor, int | float) and factor == 1 else x * factor


def _divisor(a: Any, b: Any) -> Any:
    """`b`. An integer zero in it fails the call, unless there is nothing to divide."""
    dtype = common_dtype([a, b])
    if is_float(dtype) or (isinstance(b, int) and b != 0):
        return b
    return call("checked_divisor", ops.where(as_tensor(a).size > 0, as_tensor(b, dtype), 1))


def _divide(a: Any, b: Any, *, rounding_mode: str | None = None) -> Any:
    b = _divisor(a, b)
    if rounding_mode == "floor":
        return a // b
    quotient: Any = ops.divide(a, b)
    return ops.trunc(quotient) if rounding_mode == "trunc" and is_float(quotient.dtype) else quotient


def _power(base: Any, exponent: Any) -> Any:
    exact: Table = {"0.5": ops.sqrt, "-0.5": ops.rsqrt}
    return exact[str(exponent)](base) if str(exponent) in exact else ops.power(base, exponent)


def _whole(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: rounding(x) if is_float(x.dtype) else x


def _elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return scale * ops.where(x > 0, x, alpha * ops.expm1(_scaled(x, input_scale)))


def _softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    return ops.where(x * beta > threshold, x, ops.softplus(x * beta) / beta)


def _axes(x: Tensor, dim: Any) -> Any:
    """PyTorch reduces all axes for an empty list, and lets a scalar name an axis."""
    return None if dim is None or x.ndim == 0 or not as_list(dim) else dim


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dim=None, keepdim=False, *, dtype=None: reduce(x, _axes(x, dim), keepdim)


def _along(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, dim, half_to_float=False, *, dtype=None: function(x if x.ndim else x[None], dim).reshape(
        x.shape
    )


def _var(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    axes = _axes(x, dim)
    count = x.size if axes is None else math.prod(x.shape[d] for d in as_list(axes))
    freedom: Any = ops.maximum(count - (1 if correction is None else correction), 0)
    return ops.var(x, axes, keepdim) * (count / freedom)


def _with_place(value: Callable[..., Tensor], place: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda x, dim, keepdim=False: [reduce(x, _axes(x, dim), keepdim) for reduce in (value, place)]


IN_RESULT_TYPE: Table = {name: getattr(ops, name) for name in _SAME_NAME.split()}
IN_RESULT_TYPE |= {pair.split(":")[0]: getattr(ops, pair.split(":")[1]) for pair in _RENAMED.split()}
IN_RESULT_TYPE |= {name: _whole(getattr(ops, name)) for name in ("floor", "ceil", "round", "trunc")}
IN_RESULT_TYPE |= {
    "add": lambda a, b, alpha=1: a + _scaled(b, alpha),
    "sub": lambda a, b, alpha=1: a - _scaled(b, alpha),
    "sign": lambda x: ops.where(x != x, 0, ops.sign(x)),
    "bitwise_left_shift.Tensor_Scalar": ops.left_shift,
    "bitwise_right_shift.Tensor_Scalar": ops.right_shift,
    "remainder": lambda a, b: ops.remainder(a, _divisor(a, b)),
    "fmod": lambda a, b: ops.fmod(a, _divisor(a, b)),
    "floor_divide": lambda a, b: _divide(a, b, rounding_mode="floor"),
    "true_divide": _divide,
    "div": _divide,
    "div.Tensor_mode": _divide,
    "div.Scalar_mode": _divide,
    "pow.Tensor_Scalar": _power,
    "pow.Tensor_Tensor": ops.power,
    "pow.Scalar": ops.power,
    "exp2": lambda x: ops.power(2, x),
    "round.decimals": lambda x, *, decimals: composites.round(x, decimals),
    "atan2": composites.arctan2,
    "hypot": composites.hypot,
    "copysign": composites.copysign,
    "fmax": composites.fmax,
    "fmin": composites.fmin,
    "clamp": lambda x, min=None, max=None: ops.clip(x, min, max),
    "hardtanh": lambda x, min_val=-1, max_val=1: ops.clip(x, min_val, max_val),
    "hardsigmoid": lambda x: ops.hard_sigmoid(x, 1 / 6, 0.5),
    "leaky_relu": lambda x, negative_slope=0.01: ops.leaky_relu(x, negative_slope),
    "gelu": ops.gelu,
    "elu": _elu,
    "softplus": _softplus,
    "_softmax": _along(ops.softmax),
    "_log_softmax": _along(ops.log_softmax),
    "cumsum": _along(ops.cumsum),
    "cumprod": _along(ops.cumprod),
    "sum": _reduction(ops.sum),
    "sum.dim_IntList": _reduction(ops.sum),
    "prod": _reduction(ops.prod),
    "prod.dim_int": _reduction(ops.prod),
    "mean": _reduction(ops.mean),
    "mean.dim": _reduction(ops.mean),
    "logsumexp": _reduction(ops.logsumexp),
    "var.correction": _var,
    "logcumsumexp": _along(ops.logcumsumexp),
    "logical_and": ops.bitwise_and,
    "logical_or": ops.bitwise_or,
    "logical_xor": ops.bitwise_xor,
    "logical_not": ops.bitwise_not,
}

COMPARISONS: Table = {
    "eq": ops.equal,
    "ne": ops.not_equal,
    "lt": ops.less,
    "le": ops.less_equal,
    "gt": ops.greater,
    "ge": ops.greater_equal,
}

AS_GIVEN: Table = {
    "where.self": ops.where,
    "any": lambda x: ops.max(x != 0),
    "any.dim": _reduction(lambda x, *how: ops.max(x != 0, *how)),
    "any.dims": lambda x, dim=None, keepdim=False: ops.max(x != 0, dim if x.ndim else None, keepdim),
    "var_mean.correction": lambda x, dim=None, *, correction=None, keepdim=False: [
        _var(x, dim, correction=correction, keepdim=keepdim),
        _reduction(ops.mean)(x, dim, keepdim),
    ],
    "signbit": composites.signbit,
    "isnan": ops.isnan,
    "isinf": ops.isinf,
    "amax": _reduction(ops.max),
    "amin": _reduction(ops.min),
    "max": _reduction(ops.max),
    "min": _reduction(ops.min),
    "max.dim": _with_place(ops.max, ops.argmax),
    "min.dim": _with_place(ops.min, ops.argmin),
    "argmax": _reduction(ops.argmax),
    "argmin": _reduction(ops.argmin),
}
