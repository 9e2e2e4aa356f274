"""The Python numbers of a traced graph: sizes, and arithmetic on them."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from tenfold import ops, te
from tenfold.values import Expr

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
NUMBER = SYMBOLIC | int | float


def _whole(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: Expr(rounding(x * 1.0).astype("int64")._raw, weak=True)


_OPERATORS = "add sub mul truediv floordiv mod neg pow abs eq ne lt le gt ge and_ or_"
ON_NUMBERS: dict[Any, Callable[..., Any]] = {
    getattr(operator, name): getattr(operator, name) for name in _OPERATORS.split()
}
ON_NUMBERS |= {
    torch.sym_max: te.maximum,
    torch.sym_min: te.minimum,
    torch.sym_sum: sum,
    torch.sym_ite: te.select,
    torch.sym_not: operator.invert,
    torch.sym_float: lambda x: x * 1.0,
    torch._sym_sqrt: ops.sqrt,
    math.floor: _whole(ops.floor),
    math.ceil: _whole(ops.ceil),
    math.trunc: _whole(ops.trunc),
}


def fixed(number: Any) -> Any:
    """Its value, or None if that may differ from call to call."""
    if not isinstance(number, SYMBOLIC):
        return number
    return None if number.node.expr.free_symbols else number.node.pytype(number.node.expr)


def size_from(size: Any) -> Any:
    """Sizes that PyTorch knows to be equal share a dimension."""
    return te.dim(str(size), max(size.node.hint or 64, 1)) if fixed(size) is None else fixed(size)


def may_be_negative(number: Any) -> bool:
    return bool(number.node.shape_env.bound_sympy(number.node.expr).lower < 0)


def example_of(value: Any) -> Any:
    """For type promotion: a plain number in place of a symbolic one, which PyTorch would otherwise fix."""
    return value.node.pytype(1) if isinstance(value, SYMBOLIC) else value
