"""What happens when traced code needs a number now."""

from contextvars import ContextVar
from typing import Any

from tenfold.errors import Unsupported
from tenfold.operands import as_tensor
from tenfold.values import Expr, Tensor

# The arrays whose shape the function has used. Some of their sizes may come from data.
measured: ContextVar[list[Tensor]] = ContextVar("measured")


def shape_of(value: Any) -> tuple[Any, ...]:
    measured.get([]).append(tensor := as_tensor(value))
    return tensor.shape


class SizeNeeded(BaseException):
    """The function needs this size as an integer. No `except Exception` on the way may swallow that."""


def concrete(value: Any) -> Any:
    if isinstance(value, Tensor) or (isinstance(value, Expr) and value._raw.loads()):
        raise Unsupported("cannot trace a branch on the value of an array, or its conversion: use np.where")
    if isinstance(value, Expr) and value._raw.value() is None:
        raise SizeNeeded(str(value))
    return value._raw.value() if isinstance(value, Expr) else value
