"""What a traced function gets in place of an array.

It answers NumPy's protocols by adding nodes to a graph.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import DType
from tenfold.errors import InvalidModel, Unsupported
from tenfold.operands import as_operand, as_tensor, is_weak
from tenfold.tracing import functions, ufuncs
from tenfold.tracing.assignment import assigned, is_basic
from tenfold.tracing.sizes import concrete, shape_of
from tenfold.values import Expr, Tensor


def unwrap(value: Any) -> Any:
    """Tensors and scalars in place of tracers, at any depth."""
    if isinstance(value, slice):
        return slice(unwrap(value.start), unwrap(value.stop), concrete(unwrap(value.step)))
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(unwrap, value))
    return value.value if isinstance(value, Tracer) else value


def _wrap(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_wrap, value))
    if isinstance(value, Expr) and not is_weak(value):
        return Tracer(as_tensor(value))
    return Tracer(value) if isinstance(value, Tensor | Expr) else value


def _operator(python: Callable[..., Any], ufunc: np.ufunc, reflected: bool = False) -> Any:
    def method(self: Tracer, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        # Sizes and float arguments stand for Python numbers, and arithmetic on those gives another.
        return _wrap(python(*unwrap(operands))) if all(map(is_weak, unwrap(operands))) else ufunc(*operands)

    return method


def _arithmetic(python: Callable[..., Any], ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    plain = _operator(python, ufunc)

    def in_place(self: Tracer, other: Any) -> Any:
        return ufunc(self, other, out=(self,)) if self.ndim else plain(self, other)

    return plain, _operator(python, ufunc, reflected=True), in_place


def _method(function: Any) -> Any:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Tracer:
    """An array, or a Python number whose value is not known yet.

    A write replaces its tensor. A slice is a view, as in NumPy: it reads and writes through its base.
    """

    def __init__(self, value: Tensor | Expr, *, is_input: bool = False) -> None:
        self._value = value
        self._is_input = is_input
        self._base: Tracer | None = None
        self._base_value: Tensor | Expr | None = None  # What the base held when `_value` was derived from it.
        self._key: Any = None  # In a tuple, if the view is a slice.

    @property
    def value(self) -> Any:
        if self._base is not None and self._base.value is not self._base_value:
            if self._key is None:
                raise Unsupported(
                    "cannot use a reshaped or transposed array after a write to its base: copy it"
                )
            self._base_value = self._base.value
            self._value = as_tensor(self._base.value[self._key[0]])
        return self._value

    def _write(self, value: Tensor) -> None:
        if self._is_input:
            raise Unsupported("cannot write to an argument: write to a copy, and return that")
        if self._base is None:
            self._value = value
        elif self._key is None:
            raise Unsupported("cannot write through a reshaped or transposed array: copy it")
        else:
            self._base._write(assigned(self._base.value, self._key[0], value))

    def _view(self, value: Tensor, key: Any = None) -> Tracer:
        view = Tracer(value)
        view._base, view._base_value, view._key = self, self.value, key
        return view

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def shape(self) -> Any:
        return _wrap(shape_of(self._value))

    @property
    def ndim(self) -> int:
        return as_tensor(self._value).ndim

    @property
    def size(self) -> Any:
        return _wrap(math.prod(shape_of(self._value)))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **kwargs: Any
    ) -> Any:
        result = ufuncs.apply(ufunc, method, unwrap(inputs), kwargs)
        if method == "at":
            out = inputs
        if out is None:
            return _wrap(result)
        if not isinstance(out[0], Tracer):
            raise Unsupported(
                "cannot write to an ordinary array: use a = a + b, or make it with np.zeros_like or like="
            )
        if not np.can_cast(result.dtype, out[0].dtype, "same_kind"):
            raise InvalidModel(
                f"cannot write the {result.dtype} result of {ufunc.__name__} to {out[0].dtype}"
            )
        out[0]._write(assigned(out[0].value, ..., result))
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = functions.apply(function, unwrap(args), {name: unwrap(kwargs[name]) for name in kwargs})
        is_view = function in functions.VIEWS and args and isinstance(args[0], Tracer)
        if is_view and isinstance(result, list):
            return list(map(args[0]._view, result))
        return args[0]._view(result) if is_view else _wrap(result)

    def __getitem__(self, key: Any) -> Any:
        key = unwrap(key)
        result = self.value[key]
        return self._view(result, (key,)) if isinstance(result, Tensor) and is_basic(key) else _wrap(result)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._write(assigned(self.value, unwrap(key), as_operand(unwrap(value))))

    def __bool__(self) -> bool:
        return bool(concrete(self._value))

    def __index__(self) -> int:
        return operator.index(concrete(self._value))

    def __int__(self) -> int:
        return int(concrete(self._value))

    def __float__(self) -> float:
        return float(concrete(self._value))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(concrete(self._value)) if ndigits is None else np.round(self, ndigits)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(concrete(self._value), dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise Unsupported(f"cannot trace ndarray.{name}")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"<traced {self._value}>"

    def __pow__(self, exponent: Any) -> Any:
        """NumPy's operator squares bools in a narrower type than its ufunc does."""
        is_square = self.dtype == bool and type(exponent) is int and exponent == 2
        return np.square(self) if is_square else self._power(exponent)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self if not copy and self.dtype == dtype else Tracer(ops.asarray(self.value, dtype))

    def reshape(self, *shape: Any, **how: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **how)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return np.copy(np.ravel(self))

    T, mT = property(transpose), property(np.matrix_transpose)
    all, any, argmax, argmin, clip, copy = map(
        _method, (np.all, np.any, np.argmax, np.argmin, np.clip, np.copy)
    )
    cumsum, dot, max, mean, min, prod = map(_method, (np.cumsum, np.dot, np.max, np.mean, np.min, np.prod))
    ravel, round, squeeze, std, sum, var = map(
        _method, (np.ravel, np.round, np.squeeze, np.std, np.sum, np.var)
    )
    swapaxes, take, repeat, diagonal, trace = map(
        _method, (np.swapaxes, np.take, np.repeat, np.diagonal, np.trace)
    )
    argsort, cumprod, nonzero = map(_method, (np.argsort, np.cumprod, np.nonzero))

    __add__, __radd__, __iadd__ = _arithmetic(operator.add, np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(operator.sub, np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(operator.mul, np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(operator.floordiv, np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(operator.mod, np.remainder)
    _power, __rpow__, __ipow__ = _arithmetic(lambda a, b: a ** (float(b) if _is_negative(b) else b), np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(operator.matmul, np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(operator.and_, np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(operator.or_, np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(operator.xor, np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(operator.lshift, np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(operator.rshift, np.right_shift)
    __eq__, __ne__ = _operator(operator.eq, np.equal), _operator(operator.ne, np.not_equal)
    __lt__, __le__ = _operator(operator.lt, np.less), _operator(operator.le, np.less_equal)
    __gt__, __ge__ = _operator(operator.gt, np.greater), _operator(operator.ge, np.greater_equal)
    __neg__, __pos__ = _operator(operator.neg, np.negative), _operator(operator.pos, np.positive)
    __abs__, __invert__ = _operator(operator.abs, np.absolute), _operator(operator.invert, np.invert)


def _is_negative(value: Any) -> bool:
    """Python raises an integer to a negative power in floats."""
    return isinstance(value, int) and value < 0
