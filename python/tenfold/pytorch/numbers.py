"""The Python numbers of a traced graph: sizes, and arithmetic on them."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from tenfold import ops, te
from tenfold.errors import Unsupported
from tenfold.values import Expr

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
NUMBER = SYMBOLIC | int | float


class _Multiple(Expr):
    """A size times a fixed float, as in a resize. It remembers both, since a shape can hold no floats."""

    __slots__ = ("factor", "size")

    def __init__(self, size: Any, factor: float = 1.0) -> None:
        super().__init__((size * factor)._raw, weak=True)
        self.size, self.factor = size, factor


def _multiply(a: Any, b: Any) -> Any:
    x, y = (b, a) if isinstance(b, _Multiple) else (a, b)
    return _Multiple(x.size, y) if isinstance(x, _Multiple) and x.factor == 1 and type(y) is float else a * b


def _round_down(x: Any) -> Any:
    if isinstance(x, _Multiple) and (x.size >= 0)._raw.value():
        above, below = x.factor.as_integer_ratio()
        if 0 <= above < 2**16:  # Then the product is exact in floats too.
            return x.size * above // below
    raise Unsupported("only a size times a short binary fraction can be rounded")


_OPERATORS = "add sub truediv floordiv mod neg pow abs eq ne lt le gt ge and_ or_"
ON_NUMBERS: dict[Any, Callable[..., Any]] = {
    getattr(operator, name): getattr(operator, name) for name in _OPERATORS.split()
}
ON_NUMBERS |= {
    torch.sym_max: te.maximum,
    torch.sym_min: te.minimum,
    torch.sym_sum: sum,
    torch.sym_ite: te.select,
    torch.sym_not: operator.invert,
    operator.mul: _multiply,
    torch.sym_float: _Multiple,
    torch._sym_sqrt: ops.sqrt,
    math.floor: _round_down,
    math.trunc: _round_down,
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


def may_be_zero(number: Any) -> bool:
    return fixed(number) is None and 0 in number.node.shape_env.bound_sympy(number.node.expr)


def example_of(value: Any) -> Any:
    """For type promotion: a plain number in place of a symbolic one, which PyTorch would otherwise fix."""
    return value.node.pytype(1) if isinstance(value, SYMBOLIC) else value
