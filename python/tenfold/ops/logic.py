"""Comparisons and logic.

Operands are broadcast together, and meet in one type by NumPy's rules.
"""

from typing import Any

from tenfold.calls import Constant, Value, apply, floating, operand_dtype, pointwise
from tenfold.dtypes import BOOL, holds
from tenfold.errors import InvalidModel
from tenfold.operands import as_expr, as_operand, common_dtype, dtype_of, is_weak


def where(condition: Value | Constant, a: Value | Constant, b: Value | Constant) -> Value:
    """`a` where the bool `condition` holds, and `b` elsewhere."""
    test, *sides = map(as_operand, (condition, a, b))
    if dtype_of(test) != BOOL:
        raise InvalidModel(f"a condition must be bool, not {dtype_of(test)}: compare it")
    dtype = operand_dtype(sides, among=[test])
    return apply("where", [test, *sides], [BOOL, dtype, dtype], weak=all(map(is_weak, sides)))  # type: ignore[no-any-return]


def _compare(name: str, a: Value | Constant, b: Value | Constant) -> Value:
    """An integer that is too large for the other operand's type is compared as int64."""
    operands = [as_operand(a), as_operand(b)]
    dtype = common_dtype(operands)
    widened: list[Any] = [as_expr(v) if type(v) is int and not holds(dtype, v) else v for v in operands]
    return pointwise(name, *widened)  # type: ignore[no-any-return]


def equal(a: Value | Constant, b: Value | Constant) -> Value:
    """Whether `a` equals `b`."""
    return _compare("equal", a, b)


def not_equal(a: Value | Constant, b: Value | Constant) -> Value:
    """Whether `a` differs from `b`."""
    return _compare("not_equal", a, b)


def less(a: Value | Constant, b: Value | Constant) -> Value:
    """Whether `a` < `b`."""
    return _compare("less", a, b)


def less_equal(a: Value | Constant, b: Value | Constant) -> Value:
    """Whether `a` <= `b`."""
    return _compare("less_equal", a, b)


def greater(a: Value | Constant, b: Value | Constant) -> Value:
    """Whether `a` > `b`."""
    return _compare("less", b, a)


def greater_equal(a: Value | Constant, b: Value | Constant) -> Value:
    """Whether `a` >= `b`."""
    return _compare("less_equal", b, a)


def isnan(x: Value | Constant) -> Value:
    """Whether `x` is a NaN."""
    return floating("isnan", x)


def isinf(x: Value | Constant) -> Value:
    """Whether `x` is infinite."""
    return floating("isinf", x)


def bitwise_and(a: Value | Constant, b: Value | Constant) -> Value:
    """The bits, or bools, that are set in both `a` and `b`."""
    return pointwise("bitwise_and", a, b)


def bitwise_or(a: Value | Constant, b: Value | Constant) -> Value:
    """The bits, or bools, that are set in `a` or `b`."""
    return pointwise("bitwise_or", a, b)


def bitwise_xor(a: Value | Constant, b: Value | Constant) -> Value:
    """The bits, or bools, in which `a` and `b` differ."""
    return pointwise("bitwise_xor", a, b)


def bitwise_not(x: Value | Constant) -> Value:
    """The bits, or bools, that are not set in `x`."""
    return pointwise("bitwise_not", x)


def left_shift(x: Value | Constant, count: Value | Constant) -> Value:
    """`x` shifted left by `count` bits. A count outside the type's width shifts everything out."""
    return pointwise("left_shift", x, count)


def right_shift(x: Value | Constant, count: Value | Constant) -> Value:
    """`x` shifted right by `count` bits, keeping its sign.

    A count outside the type's width shifts all out.
    """
    return pointwise("right_shift", x, count)
