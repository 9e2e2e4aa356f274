"""Arithmetic.

Operands are broadcast together, and meet in one type by NumPy's rules. Like all elementwise operators, these
also work on the scalars of a formula.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from tenfold.calls import Constant, Value, apply, floating, pointwise
from tenfold.dtypes import BOOL, as_dtype, is_float
from tenfold.operands import as_expr, as_operand, as_tensor, common_dtype, dtype_of, is_literal
from tenfold.values import Expr


def astype(x: Value | Constant, dtype: DTypeLike) -> Value:
    """`x` converted to `dtype`. Floats become integers by truncating and saturating, and NaN becomes 0."""
    convert: Callable[..., Any] = as_expr if isinstance(x, Expr) else as_tensor
    converted: Value = convert(x, as_dtype(dtype))
    return converted


def view(x: Value | Constant, dtype: DTypeLike) -> Value:
    """The bits of `x` read as `dtype`, a type of the same size."""
    value = as_operand(x)
    bits: Value = apply("view", [value], [dtype_of(value)], dtype=as_dtype(dtype))
    return astype(bits, dtype)


def add(a: Value | Constant, b: Value | Constant) -> Value:
    """`a` + `b`."""
    return pointwise("add", a, b)


def subtract(a: Value | Constant, b: Value | Constant) -> Value:
    """`a` - `b`."""
    return pointwise("subtract", a, b)


def multiply(a: Value | Constant, b: Value | Constant) -> Value:
    """`a` times `b`."""
    return pointwise("multiply", a, b)


def divide(a: Value | Constant, b: Value | Constant) -> Value:
    """`a` / `b`. Integers round toward zero, and give 0 for a divisor of 0."""
    return pointwise("divide", a, b)


def true_divide(a: Value | Constant, b: Value | Constant) -> Value:
    """`a` / `b` as floats, which is what the operator / does."""
    return floating("divide", a, b)


def floor_divide(a: Value | Constant, b: Value | Constant) -> Value:
    """`a` / `b`, rounded down."""
    return pointwise("floor_divide", a, b)


def remainder(a: Value | Constant, b: Value | Constant) -> Value:
    """The remainder of `a` / `b`, with the sign of `b`."""
    return pointwise("remainder", a, b)


def fmod(a: Value | Constant, b: Value | Constant) -> Value:
    """The remainder of `a` / `b`, with the sign of `a`."""
    return pointwise("fmod", a, b)


def power(base: Value | Constant, exponent: Value | Constant) -> Value:
    """`base` to the power of `exponent`. Integers round toward zero."""
    if is_literal(exponent) and exponent == 2:
        return (floating if is_float(dtype_of(exponent)) else pointwise)("square", base)
    return pointwise("power", base, exponent)


def maximum(a: Value | Constant, b: Value | Constant) -> Value:
    """The greater of `a` and `b`. A NaN wins."""
    operands: list[Value] = [as_operand(a), as_operand(b)]
    return pointwise("bitwise_or" if common_dtype(operands) == BOOL else "maximum", *operands)


def minimum(a: Value | Constant, b: Value | Constant) -> Value:
    """The lesser of `a` and `b`. A NaN wins."""
    operands: list[Value] = [as_operand(a), as_operand(b)]
    return pointwise("bitwise_and" if common_dtype(operands) == BOOL else "minimum", *operands)


def clip(x: Value, low: Value | Constant | None = None, high: Value | Constant | None = None) -> Value:
    """`x` raised to at least `low`, and then lowered to at most `high`. Either may be left out."""
    if low is None:
        return x if high is None else minimum(x, high)
    return maximum(x, low) if high is None else pointwise("clip", x, low, high)


def negative(x: Value | Constant) -> Value:
    """-`x`."""
    return pointwise("negative", x)


def abs(x: Value | Constant) -> Value:
    """The magnitude of `x`."""
    return pointwise("abs", x)


def sign(x: Value | Constant) -> Value:
    """-1, 0 or 1 by the sign of `x`. A NaN stays."""
    return pointwise("sign", x)


def square(x: Value | Constant) -> Value:
    """`x` times itself."""
    return pointwise("square", x)


def reciprocal(x: Value | Constant) -> Value:
    """1 / `x`."""
    return floating("reciprocal", x)


def floor(x: Value | Constant) -> Value:
    """`x` rounded down."""
    return floating("floor", x)


def ceil(x: Value | Constant) -> Value:
    """`x` rounded up."""
    return floating("ceil", x)


def round(x: Value | Constant) -> Value:
    """`x` rounded to the nearest whole number, and ties to the even one."""
    return floating("round", x)


def trunc(x: Value | Constant) -> Value:
    """`x` rounded toward zero."""
    return floating("trunc", x)
