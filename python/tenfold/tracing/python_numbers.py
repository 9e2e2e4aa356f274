"""Python's own arithmetic, for the sizes and float arguments that stand for its ints and floats."""

import operator
from collections.abc import Callable
from typing import Any

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT64, INT64
from tenfold.operands import as_expr, dtype_of
from tenfold.tracing.trace import concrete, require
from tenfold.values import Expr

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_LOGIC = (operator.and_, operator.or_, operator.xor)
_LARGE = 2**62  # Two ints below it have a sum in int64.


def apply(python: Callable[..., Any], *operands: Any) -> Any:
    if python in _LOGIC and all(dtype_of(value) == BOOL for value in operands):
        return python(*operands)
    has_float = any(dtype_of(value) == FLOAT64 for value in operands)
    if not has_float and _needs_unbounded_ints(python, operands):
        return python(*map(concrete, operands))

    in_floats = has_float or python is operator.truediv or (python is operator.pow and operands[1] < 0)
    values = [_as_number(value, FLOAT64 if in_floats else INT64) for value in operands]
    if python in _DIVISIONS:
        require(operands[1] != 0, "division by zero")
    if python is operator.pow:
        return _power(values[0], values[1] if isinstance(operands[1], Expr) else operands[1])
    if python is operator.mul and not in_floats:
        _require_small(values[0].astype(FLOAT64) * values[1].astype(FLOAT64))
    return python(*values)


def _needs_unbounded_ints(python: Callable[..., Any], operands: tuple[Any, ...]) -> bool:
    """Whether the result may be far outside int64, or have a type that depends on the values."""
    if python is operator.pow:
        return isinstance(operands[1], Expr) or operands[1] > 2
    return python is operator.lshift or python is operator.rshift or any(map(_is_large, operands))


def _is_large(value: Any) -> bool:
    return isinstance(value, int) and abs(value) >= _LARGE


def _as_number(value: Any, dtype: Any) -> Expr:
    return Expr(as_expr(value, dtype)._raw, weak=True)


def _power(base: Expr, exponent: Any) -> Any:
    result = base**exponent
    if base.dtype == INT64:
        _require_small(base.astype(FLOAT64) ** exponent)
    else:
        is_plain = _is_finite(result) | ~_is_finite(base) | ~_is_finite(_as_number(exponent, FLOAT64))
        require(is_plain, "a power of Python numbers is complex, or too large")
    return result


def _is_finite(value: Expr) -> Any:
    return ~(ops.isnan(value) | ops.isinf(value))


def _require_small(estimate: Expr) -> None:
    require(abs(estimate) < float(_LARGE), "a product of sizes does not fit in int64: use int() on one")
