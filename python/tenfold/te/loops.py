"""Loop programs: imperative stages, for the algorithms that no formula describes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenfold import _compiler
from tenfold.dtypes import DType, as_dtype, is_float, to_native
from tenfold.errors import InvalidModel
from tenfold.operands import (
    as_expr,
    as_index,
    as_int,
    as_list,
    as_operand,
    as_sizes,
    as_tensor,
    dtype_of,
    element_index,
    located,
)
from tenfold.te.formulas import message_with
from tenfold.te.reducers import as_condition
from tenfold.values import Expr, Scalar, Shape, Size, Tensor, size_from


class Buffer:
    """Memory that a loop program reads and writes. It starts as zeros."""

    def __init__(
        self, builder: _compiler.LoopBuilder, raw: _compiler.Buffer, shape: Shape, dtype: DTypeLike
    ) -> None:
        self._builder = builder
        self._raw = raw
        self.shape: tuple[Size, ...] = tuple(map(size_from, as_sizes(shape)))
        self.dtype: DType = as_dtype(dtype)

    def __getitem__(self, key: Any) -> Expr:
        """The value that the element has at this point of the program."""
        return Expr(self._builder.read(self._raw, element_index(key, self.shape)))

    def __setitem__(self, key: Any, value: Scalar) -> None:
        scalar = as_operand(value)
        given = dtype_of(scalar)
        if not is_float(self.dtype) and (is_float(given) or (self.dtype == np.bool_ and given != np.bool_)):
            raise InvalidModel(f"cannot write {given} to a buffer of {self.dtype}: convert it with .astype")
        self._builder.write(self._raw, element_index(key, self.shape), as_expr(scalar, self.dtype)._raw)

    def as_operand(self) -> Expr:
        if self.shape:
            raise InvalidModel("a buffer is read one element at a time: give it an index for each axis")
        return self[()]

    __iter__ = None


class Builder:
    """Writes the statements of a loop program, in the order in which its function runs."""

    def __init__(self, raw: _compiler.LoopBuilder) -> None:
        self._raw = raw

    def buffer(self, shape: Shape, dtype: DTypeLike, name: str = "buffer") -> Buffer:
        """Zeros that last to the end of the current block.

        With the shape (), it is a variable: `v[()] += 1`.
        """
        return Buffer(self._raw, self._raw.buffer(as_sizes(shape), to_native(dtype), name), shape, dtype)

    def range(
        self, start: Scalar, stop: Scalar | None = None, step: int = 1, *, parallel: bool = False
    ) -> AbstractContextManager[Expr]:
        """A `with` block that runs for each index of Python's `range`.

        No iteration of a `parallel` loop may read or write an element that another writes.
        """
        bounds = (0, start) if stop is None else (start, stop)
        first, end = (Expr(as_index(bound, "the bound of a loop"), weak=True) for bound in bounds)
        step = as_int(step)
        if step == 0:
            raise InvalidModel("the step of a loop cannot be 0")
        count = ((end - first if step > 0 else first - end) + (abs(step) - 1)) // abs(step)
        return self._block(
            lambda: first + Expr(self._raw.begin_range(count._raw, parallel), weak=True) * step
        )

    def if_(self, condition: Scalar) -> AbstractContextManager[None]:
        """A `with` block that runs only if `condition` holds."""
        return self._block(lambda: self._raw.begin_if(as_condition(condition, "a condition")._raw))

    def else_(self) -> AbstractContextManager[None]:
        """A `with` block, straight after that of an `if_`, that runs if the other does not."""
        return self._block(self._raw.begin_else)

    def check(self, condition: Scalar, message: str, *details: Scalar) -> None:
        """Fails the call with InvalidInput unless `condition` holds. "{}" stands for each integer detail."""
        numbers = [as_index(detail, "a detail") for detail in details]
        self._raw.check(as_condition(condition, "a condition")._raw, message_with(message, details), numbers)

    @contextmanager
    def _block(self, begin: Callable[[], Any]) -> Iterator[Any]:
        yield begin()
        self._raw.end()


def extern(
    shape: Shape | Sequence[Shape],
    dtype: DTypeLike | Sequence[DTypeLike],
    inputs: Sequence[Tensor],
    program: Callable[..., None],
    name: str = "",
) -> Any:
    """The tensor that `program(b, *inputs, out)` writes, where `b` is a `Builder` and `out` a `Buffer`.

    With a list of types and a list of shapes, the program gets an output for each, and the result is a tuple.
    """
    is_tuple = isinstance(dtype, list | tuple)
    shapes, dtypes = (as_list(given if is_tuple else [given]) for given in (shape, dtype))
    if len(shapes) != len(dtypes):
        raise InvalidModel(f"there are {len(shapes)} shapes for {len(dtypes)} types")
    own_name = getattr(program, "__name__", "")
    raw = _compiler.LoopBuilder(name or (own_name if own_name.isidentifier() else "extern"))
    with located():
        outputs = [
            Buffer(raw, raw.output(as_sizes(size), to_native(kind)), size, kind)
            for size, kind in zip(shapes, dtypes, strict=True)
        ]
        program(Builder(raw), *map(as_tensor, as_list(inputs)), *outputs)
        results = tuple(map(Tensor, raw.finish()))
    return results if is_tuple else results[0]
