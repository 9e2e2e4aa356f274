"""The two kinds of value that graphs are written in, scalars and tensors, with Python's operators on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import tenfold
from tenfold import _compiler
from tenfold.dtypes import DType, from_native, to_native
from tenfold.errors import InvalidModel
from tenfold.types import Array


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: Any, *others: Any) -> Any:
        if any(other is None or isinstance(other, str) for other in others):
            return NotImplemented
        return getattr(tenfold.ops, name)(*((*others, self) if reflected else (self, *others)))

    return method


class Operators:
    """Python's operators, each by way of the library's, with NumPy's meaning."""

    __slots__ = ()
    __array_ufunc__ = None  # So that an array on the left defers to this class.
    __hash__ = object.__hash__

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("true_divide"), _operator("true_divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("abs"), _operator("bitwise_not")

    def __pos__(self) -> Self:
        return self


class Expr(Operators):
    """A scalar: a dimension, an index, an element of a tensor, or arithmetic on them.

    One that is made only of Python numbers, dimensions and indices is *weak*: like a Python number in NumPy,
    it takes the float type of the operand beside it.
    """

    __slots__ = ("_raw", "_weak")

    def __init__(self, raw: _compiler.Expr, weak: bool = False) -> None:
        self._raw = raw
        self._weak = weak

    @property
    def dtype(self) -> DType:
        return from_native(self._raw.dtype())

    @property
    def extent(self) -> Size:
        """How many values an axis takes."""
        extent = self._raw.extent()
        if extent is None:
            raise InvalidModel(f"{self} is not an axis, and so has no extent")
        return size_from(extent)

    def astype(self, dtype: DTypeLike) -> Expr:
        """Converts it. Floats become integers by truncating and saturating, and NaN becomes 0."""
        return Expr(_compiler.cast(to_native(dtype), self._raw))

    def same_as(self, other: object) -> bool:
        """Whether the two are one expression. `==` builds a comparison."""
        return isinstance(other, Expr) and self._raw.same_as(other._raw)

    def _constant(self, advice: str) -> int | float:
        value = self._raw.value()
        if value is None:
            raise InvalidModel(f"{self} has no value until the model runs: {advice}")
        return value

    def __bool__(self) -> bool:
        advice = (
            "use te.select or b.if_ for `if`, & | ~ for `and`, `or` and `not`, "
            "te.maximum and te.minimum for max and min, and (a < b) & (b < c) for a < b < c"
        )
        return bool(self._constant(advice))

    def __index__(self) -> int:
        return int.__index__(self._constant("loop over it with te.reduce_axis or b.range"))  # type: ignore[arg-type]

    def __float__(self) -> float:
        return float(self._constant("use .astype, and the functions of te in place of those of math"))

    def __repr__(self) -> str:
        return str(self._raw)


def size_from(raw: _compiler.Expr) -> Size:
    """A size as users see it: an int where it is fixed."""
    value = raw.value()
    return Expr(raw, weak=True) if value is None else int(value)


def _method(name: str) -> Any:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return getattr(tenfold.ops, name)(self, *args, **kwargs)

    method.__doc__ = f"`tenfold.ops.{name}` of this tensor."
    return method


class Tensor(Operators):
    """A value in a graph. It has a type and a shape, and no data until a compiled model runs."""

    __slots__ = ("_raw",)

    def __init__(self, raw: _compiler.Tensor) -> None:
        self._raw = raw

    @property
    def name(self) -> str:
        return self._raw.name()

    @property
    def dtype(self) -> DType:
        return from_native(self._raw.dtype())

    @property
    def shape(self) -> tuple[Size, ...]:
        """An int for each fixed size, and an expression in dimensions for each other."""
        return tuple(map(size_from, self._raw.shape()))

    @property
    def ndim(self) -> int:
        return len(self._raw.shape())

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    @property
    def node(self) -> tenfold.Node:
        """The node that computes it."""
        return tenfold.Node(_compiler.Node.of(self._raw))

    @property
    def T(self) -> Tensor:
        return tenfold.ops.transpose(self)

    def same_as(self, other: object) -> bool:
        """Whether the two are one value of a graph. `==` compares elements."""
        return isinstance(other, Tensor) and self._raw.serial() == other._raw.serial()

    def __getitem__(self, key: Any) -> Any:
        """An element, which is an `Expr`, for one scalar on each axis; otherwise the tensor that NumPy would
        give.
        """
        return tenfold.ops.getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise InvalidModel(
            f"cannot write to '{self.name}': a tensor is immutable; use ops.scatter_nd or te.extern"
        )

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise InvalidModel(f"cannot iterate over '{self.name}', which has no axes")
        return (self[i] for i in range(self.shape[0]))

    def __bool__(self) -> bool:
        raise InvalidModel(f"'{self.name}' has no value until the model runs: use ops.where in place of `if`")

    def __repr__(self) -> str:
        return f"<Tensor {self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]>"

    def reshape(self, *shape: Any) -> Tensor:
        return tenfold.ops.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Tensor:
        return tenfold.ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    astype, squeeze, clip = _method("astype"), _method("squeeze"), _method("clip")
    sum, prod, max, min = _method("sum"), _method("prod"), _method("max"), _method("min")
    mean, var, argmax, argmin = _method("mean"), _method("var"), _method("argmax"), _method("argmin")


Number: TypeAlias = bool | int | float | np.generic
Scalar: TypeAlias = Expr | Number
Size: TypeAlias = int | Expr
Shape: TypeAlias = Size | Sequence[Size]
Axes: TypeAlias = int | Sequence[int] | None
Operand: TypeAlias = Tensor | Scalar | Array | Sequence[Any]
