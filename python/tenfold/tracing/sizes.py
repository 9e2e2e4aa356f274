"""What happens when traced code needs a number now."""

from typing import Any

from tenfold.errors import Unsupported
from tenfold.values import Expr, Tensor


class SizeNeeded(BaseException):
    """The function needs this size as an integer. No `except Exception` on the way may swallow that."""


def concrete(value: Any) -> Any:
    if isinstance(value, Tensor) or (isinstance(value, Expr) and value._raw.loads()):
        raise Unsupported("cannot trace a branch on the value of an array, or its conversion: use np.where")
    if isinstance(value, Expr) and value._raw.value() is None:
        raise SizeNeeded(str(value))
    return value._raw.value() if isinstance(value, Expr) else value
