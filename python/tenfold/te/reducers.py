"""Reducers: associative, commutative operations with an identity, on values or on tuples of them."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tenfold import _compiler, ops
from tenfold.dtypes import BOOL, INT64, DType, to_native
from tenfold.errors import InvalidModel
from tenfold.operands import as_expr, as_list, as_operand, common_dtype, is_weak, settled_dtype
from tenfold.values import Expr, Operators, Scalar

_Raws = list[_compiler.Expr]


class Reduction(Operators):
    """What a reducer gives. It must be the whole formula of a `te.compute`."""

    def __init__(
        self, parts: tuple[_Raws, _compiler.Reducer | None, _Raws, _compiler.Expr, _Raws], is_tuple: bool
    ):
        self._parts = parts
        self._is_tuple = is_tuple

    def as_operand(self, *_: Any) -> NoReturn:
        raise InvalidModel(
            "a reduction must be the whole formula: give it a te.compute of its own, or use `init=`"
        )

    astype = __bool__ = __getitem__ = as_operand


class Reducer:
    """See `te.reducer`."""

    def __init__(self, combine: Callable[[Any, Any], Any], identity: Callable[..., Any]) -> None:
        self._combine = combine
        self._identity = identity

    def __call__(
        self,
        value: Scalar | Sequence[Scalar],
        axis: Expr | Sequence[Expr],
        *,
        where: Scalar = True,
        init: Scalar | Sequence[Scalar] | None = None,
    ) -> Reduction:
        """Combines `value` at every point of `axis`, one `te.reduce_axis` or several.

        Args:
            where: Leaves out the points where it is false. Reads there need not be in bounds.
            init: Takes the identity's place, and counts once. It may use the result's indices.
        """
        is_tuple = isinstance(value, tuple | list)
        values = [as_operand(part) for part in as_list(value)]
        starts = [] if init is None else [as_operand(part) for part in as_list(init)]
        if init is not None and len(starts) != len(values):
            raise InvalidModel(
                f"`init` has {len(starts)} components, but the reduced value has {len(values)}"
            )
        dtypes = [self._dtype([part, *starts[c : c + 1]]) for c, part in enumerate(values)]

        def combine(left: Sequence[_compiler.Expr], right: Sequence[_compiler.Expr]) -> _Raws:
            a, b = (tuple(map(Expr, side)) if is_tuple else Expr(side[0]) for side in (left, right))
            return _in_types(self._combine(a, b), dtypes, "combine")

        native = _compiler.Reducer.of(combine, _in_types(self._identity(*dtypes), dtypes, "identity"))
        axes = [as_expr(one)._raw for one in as_list(axis)]
        typed, initial = (
            [as_expr(v, t)._raw for v, t in zip(side, dtypes, strict=False)] for side in (values, starts)
        )
        return Reduction((typed, native, axes, as_condition(where, "`where`")._raw, initial), is_tuple)

    def _dtype(self, operands: list[Any]) -> DType:
        return settled_dtype(operands)


class _Arithmetic(Reducer):
    def _dtype(self, operands: list[Any]) -> DType:
        """Bools are counted."""
        return INT64 if common_dtype(operands) == BOOL else settled_dtype(operands)


def _in_types(given: Any, dtypes: list[DType], function: str) -> _Raws:
    parts = [as_operand(part) for part in as_list(given)]
    if len(parts) != len(dtypes):
        raise InvalidModel(
            f"the reducer's {function} gives {len(parts)} values, but {len(dtypes)} are reduced"
        )
    for part, dtype in zip(parts, dtypes, strict=True):
        if not is_weak(part) and part.dtype != dtype:
            raise InvalidModel(f"the reducer's {function} gives {part.dtype} where {dtype} is reduced")
    return [as_expr(part, dtype)._raw for part, dtype in zip(parts, dtypes, strict=True)]


def as_condition(value: Scalar, what: str) -> Expr:
    condition = as_expr(value)
    if condition.dtype != BOOL:
        raise InvalidModel(f"{what} must be bool, but {condition} is {condition.dtype}: compare it")
    return condition


def reducer(combine: Callable[[Any, Any], Any], identity: Callable[..., Any]) -> Reducer:
    """A reducer like `te.sum`.

    It is applied in any order and grouping, so it must be associative and commutative.

    Args:
        combine: Takes two values, or two tuples, and gives one.
        identity: Takes the type of each component, and gives the constants that `combine` ignores.
    """
    if not callable(combine) or not callable(identity):
        raise InvalidModel("a reducer needs two functions: combine(a, b) and identity(*dtypes)")
    return Reducer(combine, identity)


sum: Reducer = _Arithmetic(ops.add, lambda dtype: 0)
prod: Reducer = _Arithmetic(ops.multiply, lambda dtype: 1)
max = Reducer(ops.maximum, lambda dtype: Expr(_compiler.lowest(to_native(dtype))))
min = Reducer(ops.minimum, lambda dtype: Expr(_compiler.highest(to_native(dtype))))
