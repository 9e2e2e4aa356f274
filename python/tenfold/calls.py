"""Making the node of any registered operator from its name, inputs and attributes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tenfold import _compiler
from tenfold.dtypes import DType, from_native, to_native
from tenfold.errors import InvalidModel
from tenfold.operands import (
    as_expr,
    as_int,
    as_operand,
    as_sizes,
    as_tensor,
    common_dtype,
    is_weak,
    located,
    settled_dtype,
)
from tenfold.types import Array
from tenfold.values import Expr, Number, Shape, Tensor, size_from

# An elementwise operator gives a tensor for tensors, and a scalar for scalars.
Value = TypeVar("Value", Tensor, Expr)
Constant: TypeAlias = Number | Array


@dataclass
class Sizes:
    """An attribute that is a list of expressions in dimensions, even if it is empty or all ints."""

    values: Shape | None


@dataclass
class Reals:
    """An attribute that is a list of floats."""

    values: Iterable[float]


def to_attributes(given: Mapping[str, Any]) -> _compiler.Attributes:
    attributes = _compiler.Attributes()
    for name, value in given.items():
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list | tuple) and not all(isinstance(item, int | np.integer) for item in value):
            is_real = all(isinstance(item, int | float | np.number) for item in value)
            value = Reals(value) if is_real else Sizes(value)

        if isinstance(value, Sizes):
            attributes.set_sizes(name, [] if value.values is None else as_sizes(value.values))
        elif isinstance(value, Reals):
            attributes.set_reals(name, [float(item) for item in value.values])
        elif isinstance(value, list | tuple):
            attributes.set(name, [as_int(item) for item in value])
        elif isinstance(value, np.dtype | type):
            attributes.set(name, to_native(value))
        elif isinstance(value, Expr) and not value._raw.loads() and not value._raw.varies():
            attributes.set(name, value._raw)
        elif isinstance(value, bool | int | float | str):
            attributes.set(name, as_int(value) if type(value) is int else value)
        else:
            raise InvalidModel(
                f"the attribute '{name}' must be a number, text, a type, a size, "
                f"or a list of numbers or sizes, not {value!r}"
            )
    return attributes


def from_attributes(attributes: _compiler.Attributes) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(plain, value))
        if isinstance(value, _compiler.Expr):
            return size_from(value) if value.value() is None else value.value()
        return from_native(value) if isinstance(value, _compiler.DType) else value

    return {name: plain(value) for name, value in attributes.items().items()}


def call_many(name: str, /, *inputs: Any, **attributes: Any) -> tuple[Tensor, ...]:
    """An input that is None is left out."""
    tensors = [_compiler.Tensor() if value is None else as_tensor(value)._raw for value in inputs]
    with located():
        return tuple(map(Tensor, _compiler.call(name, tensors, to_attributes(attributes))))


def call(name: str, /, *inputs: Any, **attributes: Any) -> Tensor:
    return call_many(name, *inputs, **attributes)[0]


def are_scalars(operands: Sequence[Any]) -> bool:
    """Whether an elementwise operator gives a scalar: in a formula, a tensor with no axes is one too."""
    in_formula = (isinstance(value, Expr) and value._raw.varies() for value in operands)
    return not any(isinstance(value, Tensor) for value in operands) or any(in_formula)


def apply(
    name: str, operands: Sequence[Any], dtypes: Sequence[DType], weak: bool = False, **attributes: Any
) -> Any:
    """An elementwise operator, on tensors or on scalars, after each operand is converted to its type."""
    if not are_scalars(operands):
        return call(name, *map(as_tensor, operands, dtypes), **attributes)
    values = [as_expr(value, dtype)._raw for value, dtype in zip(operands, dtypes, strict=True)]
    return Expr(_compiler.call_on_values(name, values, to_attributes(attributes)), weak)


def operand_dtype(operands: Sequence[Any], among: Sequence[Any] = ()) -> DType:
    """The type in which `operands` meet, when the operator also has the operands `among`."""
    return common_dtype(operands) if are_scalars([*operands, *among]) else settled_dtype(operands)


def _in_one_type(
    name: str, operands: Sequence[Any], at_least: Sequence[float], parameters: Mapping[str, float]
) -> Any:
    values = [as_operand(value) for value in operands]
    reals = {key: float(value) for key, value in parameters.items()}
    return apply(
        name, values, [operand_dtype([*values, *at_least])] * len(values), all(map(is_weak, values)), **reals
    )


def pointwise(name: str, *operands: Value | Constant, **parameters: float) -> Value:
    """An elementwise operator whose operands meet in one type."""
    result: Value = _in_one_type(name, operands, [], parameters)
    return result


def floating(name: str, *operands: Value | Constant, **parameters: float) -> Value:
    """The same for an operator on floats. Integers become float64, and indices and dimensions stay weak."""
    result: Value = _in_one_type(name, operands, [1.0], parameters)
    return result
