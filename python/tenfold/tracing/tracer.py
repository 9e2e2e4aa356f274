"""What a traced function gets in place of an array, a NumPy scalar or a Python number.

Each answers NumPy's protocols by adding nodes to a graph.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from typing import Any
from weakref import ref

import numpy as np

from tenfold.dtypes import DType
from tenfold.errors import Error, InvalidModel, Unsupported
from tenfold.operands import is_scalar, is_weak
from tenfold.tracing import casts, functions, keys, python_numbers, ufuncs
from tenfold.tracing.assignment import assigned, is_basic
from tenfold.tracing.methods import InPlaceOperators, Methods, Operators
from tenfold.tracing.trace import active, concrete, current, is_in_message, refuse, step
from tenfold.values import Expr, Tensor

PLAIN_ARRAYS = (np.ndarray, np.memmap)
STAND_IN = "<traced "  # Starts the text of a value that is not known.


def unwrap(value: Any) -> Any:
    """Tensors and scalars in place of tracers, at any depth."""
    if isinstance(value, Tracer):
        if value._trace() is not current.get():
            refuse("cannot use a traced value that was kept from another call")
        return value._read()
    if isinstance(value, slice):
        start, stop = (v if is_weak(v) else concrete(v) for v in unwrap((value.start, value.stop)))
        return slice(start, stop, concrete(unwrap(value.step)))
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(unwrap, value))
    is_array = hasattr(type(value), "__array_priority__") and not isinstance(value, np.generic)
    if is_array and type(value) not in PLAIN_ARRAYS:
        raise Unsupported(f"a {type(value).__name__} has rules of its own, and cannot be traced")
    return value


def _wrap(value: Any, as_array: bool = False) -> Any:
    """A result with no axes is a scalar, unless `as_array`."""
    if isinstance(value, tuple | list):
        return type(value)(_wrap(item, as_array) for item in value)
    if not isinstance(value, Tensor | Expr):
        return value
    if is_weak(value):
        return Number(value)
    x = casts.array(value)
    return Array(x) if x.ndim or as_array else Scalar(x)


def _target(value: Any) -> Array:
    if type(value) is not Array:
        raise Unsupported(
            "cannot write to an ordinary array: use a = a + b, or make it with np.zeros_like or like="
        )
    return value


def _conversion(convert: Any) -> Any:
    return step(lambda self, *args: convert(concrete(unwrap(self)), *args))


class Tracer(Operators):
    """A value that is not known yet. To `isinstance` it is what it stands for."""

    def __init__(self, value: Any) -> None:
        if not isinstance(value, Tensor | Expr):
            refuse("cannot call the type() of a traced value: use its .__class__")
        self._value, self._trace = value, ref(active())
        active().tracers.append(ref(self))

    def _read(self) -> Any:
        return self._value

    @step
    def _operate(self, python: Callable[..., Any], ufunc: Any, operands: tuple[Any, ...]) -> Any:
        values = unwrap(operands)
        if len(values) == 3:  # pow(base, exponent, modulus)
            return pow(*map(concrete, values))
        if all(map(is_weak, values)):
            return _wrap(python_numbers.apply(python, *values))
        if type(self) is Number and not all(hasattr(value, "dtype") for value in values):
            return python(*map(concrete, values))  # Such as [0] * size, or size == None.
        has_list = any(isinstance(operand, list | tuple) for operand in operands)
        if type(self) is Scalar and python is operator.mul and has_list:
            raise Unsupported("cannot trace a scalar times a list, which may repeat it: use np.array")
        return ufunc(*operands)

    @step
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **kwargs: Any
    ) -> Any:
        if method == "at":
            target, key, *others = inputs
            values = (_target(target)._read(), target._checked(key), *unwrap(others))
            target._write(ufuncs.apply(ufunc, method, values, kwargs))
            return None
        values = unwrap(inputs)
        result = ufuncs.apply(ufunc, method, values, {name: unwrap(kwargs[name]) for name in kwargs})
        if out is None:
            return _wrap(result)
        target = _target(out[0])
        is_elementwise = method == "__call__" and ufunc is not np.matmul
        if is_elementwise:
            for value in filterfalse(is_scalar, values):
                keys.require_broadcast(casts.array(value), target._read(), (...,))
        target._write_result(result, ufunc, may_broadcast=is_elementwise)
        return target

    @step
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = functions.apply(function, unwrap(args), {name: unwrap(kwargs[name]) for name in kwargs})
        source = functions.viewed(function, args, kwargs)
        if source is None:
            return _wrap(result, as_array=function in functions.GIVE_ARRAYS)
        may_give_a_scalar = function in (np.flip, np.einsum)
        if type(source) in (Scalar, Number):
            is_converted = type(source) is Number and not may_give_a_scalar
            return _wrap(result, as_array=is_converted or function in functions.GIVE_ARRAYS)
        base = source if type(source) is Array else Array(casts.array(unwrap(source)), is_input=True)
        if isinstance(result, list):
            return list(map(base._view, result))
        return _wrap(result) if may_give_a_scalar and not result.ndim else base._view(result)

    __bool__, __index__, __int__, __float__ = map(_conversion, (bool, operator.index, int, float))
    __complex__, _formatted = map(_conversion, (complex, format))
    __round__, __trunc__, __floor__, __ceil__ = map(_conversion, (round, math.trunc, math.floor, math.ceil))

    @step
    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(concrete(self._value), dtype)

    @step
    def __hash__(self) -> int:
        """A cache may keep its key, which must then be a real int."""
        value = concrete(unwrap(self))
        active().restart_if_possible()
        return hash(value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        refuse("cannot pickle a traced value")

    def __copy__(self) -> Any:
        return type(self)(self._read())

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __getattr__(self, name: str) -> Any:
        kind = self.__class__
        if name.startswith("_") or not hasattr(kind, name):
            raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
        refusal = partial(refuse, f"cannot trace {kind.__name__}.{name}")
        return (lambda *args, **kwargs: refusal()) if callable(getattr(kind, name)) else refusal()

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            refuse(f"cannot trace an assignment to .{name}")
        object.__setattr__(self, name, value)

    def __format__(self, spec: str) -> str:
        trace = current.get()
        if trace is not None and not is_in_message():
            if not self._is_size():
                refuse("cannot trace the text of a value outside print or logging: use repr()")
            return str(self._formatted(spec))
        if trace is not None and self._is_size():
            with suppress(Error):  # It may come from data.
                return format(trace.value_of(self._value), spec)
        return self._stand_in()

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return format(self) if self._is_size() else self._stand_in()

    def _stand_in(self) -> str:
        return f"{STAND_IN}{self._value}>"

    def _is_size(self) -> bool:
        return is_weak(self._value) and not self._value._raw.loads()


class Number(Tracer):
    """A size, a float argument, or what Python's arithmetic makes of those."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return {"b": bool, "i": int, "f": float}[self._value.dtype.kind]


class _Typed(Tracer, Methods):
    """What arrays and NumPy's scalars share."""

    @property
    def dtype(self) -> DType:
        dtype: DType = self._value.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return int(self._value.ndim)

    @step
    def __getitem__(self, key: Any) -> Any:
        checked = self._checked(key)
        result = self._read()[checked]
        parts = key if isinstance(key, tuple) else (key,)
        if self._is_element(key, checked):
            return Scalar(result)
        is_view = is_basic(checked) and not any(type(part) in (Array, np.ndarray) for part in parts)
        return self._view(result, checked) if is_view else Array(result)

    def _is_element(self, key: Any, checked: tuple[Any, ...]) -> bool:
        parts = key if isinstance(key, tuple) else (key,)
        return len(parts) == self.ndim and all(map(is_scalar, checked[: self.ndim]))

    def _checked(self, key: Any) -> tuple[Any, ...]:
        parts = unwrap(list(key) if isinstance(key, tuple) else [key])
        return keys.checked(self._read(), [p[()] if getattr(p, "ndim", None) == 0 else p for p in parts])

    def _view(self, value: Tensor, key: Any = None) -> Array:
        return Array(value)

    @step
    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        dtype = np.dtype(dtype)
        return self if not copy and self.dtype == dtype else type(self)(casts.cast(self._read(), dtype))

    @step
    def copy(self) -> Any:
        return self.__copy__()

    def __round__(self, ndigits: int | None = None) -> Any:
        return int(self) if ndigits is None else np.round(self, ndigits)


class Scalar(_Typed):
    """A NumPy scalar, which is immutable."""

    __iter__ = None  # Or Python would iterate with `__getitem__`.

    def __getattribute__(self, name: str) -> Any:
        if name == "__iter__":
            raise AttributeError(name)
        return super().__getattribute__(name)

    def __setitem__(self, key: Any, value: Any) -> None:
        refuse("cannot write to a NumPy scalar")

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.dtype.type


class Array(_Typed, InPlaceOperators):
    """A write replaces its tensor. A slice is a view, as in NumPy: it reads and writes through its base."""

    def __init__(self, value: Tensor, *, is_input: bool = False) -> None:
        super().__init__(value)
        active().measured.append(value)  # A write may use its shape and none of its elements.
        self._is_input = is_input
        self._base: Array | None = None
        self._base_value: Tensor | None = None  # What the base held when `_value` was derived from it.
        self._key: tuple[Any, ...] | None = None  # If the view is a slice.

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    def _read(self) -> Any:
        if self._base is not None and self._base._read() is not self._base_value:
            if self._key is None:
                refuse("cannot use a reshaped or transposed array after a write to its base: copy it")
            self._base_value = self._base._read()
            self._value = self._base._read()[self._key]
        return self._value

    def _write(self, value: Tensor) -> None:
        if self._is_input:
            raise Unsupported("cannot write to an argument: write to a copy, and return that")
        if self._base is None:
            self._value = value
        elif self._key is None:
            raise Unsupported("cannot write through a reshaped or transposed array: copy it")
        else:
            self._base._write(assigned(self._base._read(), self._key, value))

    def _write_result(self, result: Tensor, ufunc: np.ufunc, may_broadcast: bool) -> None:
        """For `out=`."""
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise InvalidModel(f"cannot write the {result.dtype} result of {ufunc.__name__} to {self.dtype}")
        keys.require_broadcast(result, self._read(), (...,))
        if not may_broadcast:
            keys.require_broadcast(self._read(), result, (...,))
        self._write(assigned(self._read(), ..., result))

    def _view(self, value: Tensor, key: Any = None) -> Array:
        view = Array(value)
        view._base, view._base_value, view._key = self, self._read(), key
        return view

    @step
    def __setitem__(self, key: Any, value: Any) -> None:
        checked, new = self._checked(key), casts.stored(unwrap(value), self.dtype)
        is_element = self._is_element(key, checked)
        keys.require_broadcast(new, self._read(), checked, may_drop_axes=self.dtype == bool or not is_element)
        self._write(assigned(self._read(), checked, new))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))
