"""A tracer's operators and methods, each of which stands for one of NumPy's functions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def _operator(python: Callable[..., Any], ufunc: Any) -> Any:
    return lambda self, *others: self._operate(python, ufunc, (self, *others))


def _arithmetic(python: Callable[..., Any], ufunc: Any) -> tuple[Any, Any]:
    """The operator, and its reflection."""
    return _operator(python, ufunc), lambda self, other: self._operate(python, ufunc, (other, self))


def _in_place(ufunc: np.ufunc) -> Any:
    return lambda self, other: ufunc(self, other, out=(self,))


def _method(function: Any) -> Any:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _power(base: Any, exponent: Any) -> Any:
    """Unlike the ufunc, an array's operator squares bools in int8, and a scalar's never takes a root."""
    if isinstance(base, np.ndarray) and base.dtype == bool and type(exponent) is int and exponent == 2:
        return np.square(base)
    result = np.power(base, exponent)
    has_array = any(isinstance(value, np.ndarray) for value in (base, exponent, result))
    if has_array or result.dtype.kind != "f":
        return result
    return np.where(np.equal(base, -np.inf) & np.equal(exponent, 0.5), np.inf, result)[()]


class Operators:
    """Each calls the subclass's `_operate`."""

    __add__, __radd__ = _arithmetic(operator.add, np.add)
    __sub__, __rsub__ = _arithmetic(operator.sub, np.subtract)
    __mul__, __rmul__ = _arithmetic(operator.mul, np.multiply)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, np.floor_divide)
    __mod__, __rmod__ = _arithmetic(operator.mod, np.remainder)
    __pow__, __rpow__ = _arithmetic(operator.pow, _power)
    __matmul__, __rmatmul__ = _arithmetic(operator.matmul, np.matmul)
    __and__, __rand__ = _arithmetic(operator.and_, np.bitwise_and)
    __or__, __ror__ = _arithmetic(operator.or_, np.bitwise_or)
    __xor__, __rxor__ = _arithmetic(operator.xor, np.bitwise_xor)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift, np.left_shift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift, np.right_shift)
    __eq__, __ne__ = _operator(operator.eq, np.equal), _operator(operator.ne, np.not_equal)
    __lt__, __le__ = _operator(operator.lt, np.less), _operator(operator.le, np.less_equal)
    __gt__, __ge__ = _operator(operator.gt, np.greater), _operator(operator.ge, np.greater_equal)
    __neg__, __pos__ = _operator(operator.neg, np.negative), _operator(operator.pos, np.positive)
    __abs__, __invert__ = _operator(operator.abs, np.absolute), _operator(operator.invert, np.invert)

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> Any:
        return other // self, other % self


class InPlaceOperators:
    __iadd__, __isub__, __imul__ = map(_in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, (np.divide, np.floor_divide, np.remainder))
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __ilshift__, __irshift__ = map(_in_place, (np.left_shift, np.right_shift))
    __ipow__, __imatmul__ = map(_in_place, (np.power, np.matmul))


class Methods:
    """What arrays and NumPy's scalars share."""

    shape, size = property(np.shape), property(np.size)

    def reshape(self: Any, *shape: Any, **how: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **how)

    def transpose(self: Any, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any, *args: Any, **kwargs: Any) -> Any:
        return np.copy(np.ravel(self, *args, **kwargs))

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np

    T, mT = property(transpose), property(np.matrix_transpose)
    all, any, argmax, argmin, clip = map(_method, (np.all, np.any, np.argmax, np.argmin, np.clip))
    sum, prod, mean, std, var = map(_method, (np.sum, np.prod, np.mean, np.std, np.var))
    max, min, cumsum, cumprod, dot = map(_method, (np.max, np.min, np.cumsum, np.cumprod, np.dot))
    ravel, squeeze, swapaxes, repeat = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat))
    take, diagonal, trace = map(_method, (np.take, np.diagonal, np.trace))
    round, argsort, nonzero = map(_method, (np.round, np.argsort, np.nonzero))
