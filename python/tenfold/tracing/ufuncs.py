"""NumPy's ufuncs, as a table onto the library. NumPy itself decides the types that each works in."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT32, INT64, holds, is_float, is_integer
from tenfold.errors import InvalidModel, Unsupported
from tenfold.operands import as_operand, as_tensor, dtype_of, is_literal, is_weak
from tenfold.tracing import casts, composites, functions, keys, products
from tenfold.tracing.assignment import assigned
from tenfold.tracing.trace import require, shape_of
from tenfold.values import Tensor

_SAME_NAME = """add subtract multiply floor_divide remainder fmod maximum minimum negative sign square
floor ceil trunc sqrt exp expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
arctanh isnan isinf bitwise_and bitwise_or bitwise_xor left_shift right_shift"""
_COMPARISONS = {"equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "greater": operator.gt}
_COMPARISONS |= {"less_equal": operator.le, "greater_equal": operator.ge}


def _power(base: Any, exponent: Any) -> Any:
    if is_integer(base.dtype):
        return _integer_power(base, exponent)
    if is_literal(exponent):
        return ops.sqrt(base) if exponent == 0.5 else ops.power(base, exponent)
    power = ops.power(base, exponent)  # For one exponent NumPy takes a root, which differs at -inf.
    return power if exponent.ndim else ops.where((exponent == 0.5) & (base == -math.inf), math.nan, power)


def _integer_power(base: Any, exponent: Any) -> Any:
    """The library's power has six bits of exponent, which is enough for all that does not overflow."""
    is_empty = math.prod(shape_of(base)) == 0
    require((exponent >= 0) | is_empty, "integers cannot be raised to negative powers")
    if is_literal(exponent):
        low = ops.power(base, int(exponent) % 32)
        return low if exponent < 32 else low * _integer_power(ops.power(base, 32), exponent // 32)
    is_small, is_even = exponent < 64, (base & 1) == 0
    require(is_small | is_even | (abs(base) == 1), "an integer to a power above 63 overflows: use floats")
    return ops.where(~is_small & is_even, 0, ops.power(base, exponent))


def _reciprocal(x: Any) -> Any:
    if is_integer(x.dtype):
        require(x != 0, "the reciprocal of the integer 0 is undefined")
    return ops.divide(1, x)


def _compare(compare: Callable[..., Any], a: Any, b: Any) -> Any:
    """Integers compare exactly, also where no type holds both."""
    if is_literal(a) or (dtype_of(b) == np.uint64 and dtype_of(a).kind == "i"):
        return _compare_ordered(lambda x, y: compare(y, x), b, a)
    return _compare_ordered(compare, a, b)


def _compare_ordered(compare: Callable[..., Any], a: Any, b: Any) -> Any:
    """Only `b` may be a literal, or be signed beside uint64."""
    a, b = (as_tensor(v, np.dtype("uint8")) if dtype_of(v) == BOOL else v for v in (a, b))
    a = a if is_weak(a) and not is_weak(b) else casts.array(a)
    if is_literal(b) and isinstance(b, int) and not holds(a.dtype, b):
        return ops.full(shape_of(a), compare(0, b), BOOL)
    if a.dtype == np.uint64 and dtype_of(b).kind == "i" and not is_literal(b):
        signed = as_tensor(b, INT64)
        return ops.where(signed < 0, compare(0, -1), compare(a, as_tensor(signed, a.dtype)))
    return compare(a, b)


def _logaddexp(a: Any, b: Any) -> Any:
    return ops.where(a == b, a + math.log(2), ops.maximum(a, b) + ops.log1p(ops.exp(-abs(a - b))))


_TABLE: dict[str, Callable[..., Any]] = {
    name: getattr(ops, name) for name in (*_SAME_NAME.split(), *_COMPARISONS)
}
_TABLE |= {
    "divide": ops.true_divide,
    "power": _power,
    "absolute": ops.abs,
    "fabs": ops.abs,
    "rint": ops.round,
    "invert": ops.bitwise_not,
    "erf": ops.erf,
    "positive": lambda x: x,
    "reciprocal": _reciprocal,
    "exp2": lambda x: ops.power(2, x),
    "log2": ops.log2,
    "log10": ops.log10,
    "logaddexp": _logaddexp,
    "matmul": products.matmul,
    "arctan2": composites.arctan2,
    "hypot": composites.hypot,
    "copysign": composites.copysign,
    "signbit": composites.signbit,
    "fmax": composites.fmax,
    "fmin": composites.fmin,
    "expit": ops.sigmoid,
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "isfinite": lambda x: ~(ops.isnan(x) | ops.isinf(x)),
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_xor": lambda a, b: (a != 0) ^ (b != 0),
    "logical_not": lambda x: x == 0,
}
_ON_BOOLS: dict[str, Callable[..., Any]] = {
    "add": ops.bitwise_or,
    "multiply": ops.bitwise_and,
    "maximum": ops.bitwise_or,
    "minimum": ops.bitwise_and,
    "fmax": ops.bitwise_or,
    "fmin": ops.bitwise_and,
    "absolute": lambda x: x,
}
_WHOLE_ALREADY = ("floor", "ceil", "trunc")
_REDUCTIONS = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min}
_REDUCTIONS |= {np.logical_or: np.any, np.logical_and: np.all}
_SCATTERS: dict[Any, Any] = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}


def _at(ufunc: np.ufunc, x: Tensor, key: Any, value: Any) -> Tensor:
    """NumPy combines in the common type, and the scatter in that of `x`."""
    new = casts.array(value)
    if x.dtype == BOOL or (is_integer(x.dtype) and is_float(np.result_type(new.dtype, x.dtype))):
        raise Unsupported(f"cannot trace np.{ufunc.__name__}.at of {new.dtype} into {x.dtype}")
    if ufunc in (np.maximum, np.minimum):
        casts.require_fit(new, x.dtype)
    keys.require_broadcast(new, x, key)
    return assigned(x, key, casts.cast(new, x.dtype), _SCATTERS[ufunc])


def _type_in_promotion(value: Any) -> Any:
    dtype = dtype_of(value)
    return {"i": int, "f": float}.get(dtype.kind, BOOL) if is_weak(value) else dtype


def apply(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if method == "reduce" and ufunc in _REDUCTIONS:
        return functions.apply(_REDUCTIONS[ufunc], inputs, {"axis": 0, **kwargs})
    if method == "at" and ufunc in _SCATTERS:
        return _at(ufunc, *inputs)
    if ufunc is np.divmod:
        return tuple(apply(part, method, inputs, kwargs) for part in (np.floor_divide, np.remainder))
    if method == "outer" and not kwargs:
        a, b = map(casts.array, inputs)
        return apply(ufunc, "__call__", [a[(..., *[None] * b.ndim)], b], {})
    if name not in _TABLE or method != "__call__" or kwargs:
        use = f"{name}{'' if method == '__call__' else '.' + method}"
        raise Unsupported(f"cannot trace np.{use}" + (f" with {', '.join(kwargs)}" if kwargs else ""))
    return _call(ufunc, [as_operand(value) for value in inputs])


def _call(ufunc: np.ufunc, operands: list[Any]) -> Any:
    name = ufunc.__name__
    if name in _COMPARISONS:
        return _compare(_COMPARISONS[name], *operands)
    if len(operands) == 1:
        operands = [casts.array(operands[0])]
    given = [_type_in_promotion(value) for value in operands]
    try:
        *types, result_type = ufunc.resolve_dtypes((*given, None))
    except TypeError as error:
        raise InvalidModel(str(error)) from None
    typed: list[Any] = [casts.operand(value, dtype) for value, dtype in zip(operands, types, strict=True)]
    if types[0] == np.float16 and name != "matmul":  # NumPy works in float32, and rounds each result.
        typed = [as_tensor(value, FLOAT32) for value in typed]
    if name == "power" and is_literal(operands[1]):  # It stays a number, so that squares and roots are seen.
        typed[1] = np.array(operands[1], types[1]).item()
    if name in _WHOLE_ALREADY and types[0].kind != "f":
        return typed[0]
    function = _ON_BOOLS.get(name, _TABLE[name]) if types[0] == BOOL else _TABLE[name]
    return as_tensor(function(*typed), result_type)
