"""NumPy's ufuncs, as a table onto the library. NumPy itself decides the types that each works in."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, is_float
from tenfold.errors import InvalidModel, Unsupported
from tenfold.operands import as_operand, as_tensor, dtype_of, is_literal, is_weak
from tenfold.tracing import composites, functions
from tenfold.tracing.assignment import assigned

_SAME_NAME = """add subtract multiply floor_divide remainder fmod maximum minimum negative sign square
floor ceil trunc sqrt exp expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
arctanh isnan isinf bitwise_and bitwise_or bitwise_xor left_shift right_shift"""
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _power(base: Any, exponent: Any) -> Any:
    if is_literal(exponent) and exponent < 0 and base.dtype.kind in "iu":
        raise InvalidModel("integers cannot be raised to negative powers")
    return ops.sqrt(base) if is_literal(exponent) and exponent == 0.5 else ops.power(base, exponent)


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
    "reciprocal": lambda x: ops.divide(1, x),
    "exp2": lambda x: ops.power(2, x),
    "log2": lambda x: ops.log(x) / math.log(2),
    "log10": lambda x: ops.log(x) / math.log(10),
    "logaddexp": _logaddexp,
    "matmul": functions.matmul,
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


def apply(ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if method == "reduce" and ufunc in _REDUCTIONS:
        return functions.apply(_REDUCTIONS[ufunc], inputs, {"axis": 0, **kwargs})
    if method == "at" and ufunc in _SCATTERS:
        x, key, value = inputs
        if is_float(dtype_of(as_operand(value))) and not is_float(as_tensor(x).dtype):
            raise Unsupported(f"cannot trace np.{name}.at of floats into {x.dtype}")
        return assigned(x, key, value, _SCATTERS[ufunc])
    if method == "outer" and not kwargs:
        a, b = (as_tensor(value, dtype_of(as_operand(value))) for value in inputs)
        return apply(ufunc, "__call__", [a[(..., *[None] * b.ndim)], b], {})
    if name not in _TABLE or method != "__call__" or kwargs:
        use = f"{name}{'' if method == '__call__' else '.' + method}"
        raise Unsupported(f"cannot trace np.{use}" + (f" with {', '.join(kwargs)}" if kwargs else ""))

    operands = [as_operand(value) for value in inputs]
    if name in _COMPARISONS:
        ordered = [as_tensor(v, np.dtype("uint8")) if dtype_of(v) == BOOL else v for v in operands]
        return as_tensor(_TABLE[name](*ordered))
    given = [
        {"i": int, "f": float}.get(dtype_of(v).kind, BOOL) if is_weak(v) else dtype_of(v) for v in operands
    ]
    try:
        *types, _ = ufunc.resolve_dtypes((*given, None))
    except TypeError as error:
        raise InvalidModel(str(error)) from None
    # An exponent stays a number, so that squares and roots are seen.
    keeps = [name == "power" and place == 1 and is_literal(value) for place, value in enumerate(operands)]
    typed = [v if keep else as_tensor(v, t) for v, t, keep in zip(operands, types, keeps, strict=True)]
    if name in _WHOLE_ALREADY and types[0].kind != "f":
        return typed[0]
    return (_ON_BOOLS.get(name, _TABLE[name]) if types[0] == BOOL else _TABLE[name])(*typed)
