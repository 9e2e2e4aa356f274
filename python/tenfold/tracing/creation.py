"""NumPy's functions that make a new array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import FLOAT64, INT64, is_float, promote
from tenfold.errors import Unsupported
from tenfold.operands import (
    as_expr,
    as_list,
    as_operand,
    common_dtype,
    dtype_of,
    is_weak,
)
from tenfold.tracing.assignment import fitted
from tenfold.tracing.casts import cast, operand
from tenfold.tracing.trace import concrete, require, shape_of
from tenfold.values import Expr, Tensor


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", device: Any = None) -> Tensor:
    is_int = is_weak(fill_value) and dtype_of(fill_value) == INT64 and dtype is not None
    fill = operand(fill_value, np.dtype(dtype)) if is_int else cast(fill_value, dtype)
    return fitted(fill, as_list(shape))


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return _full(shape_of(a) if shape is None else shape, fill_value, dtype or a.dtype)


def _like(fill: Any) -> Callable[..., Tensor]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, fill, dtype, shape=shape)


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    bounds = [as_operand(bound) for bound in (start, step, 0 if stop is None else stop)]
    kind = promote([common_dtype(bounds), INT64])
    if is_float(kind) and dtype is not None and not is_float(np.dtype(dtype)):
        raise Unsupported(f"cannot trace np.arange of floats in {np.dtype(dtype)}")
    if is_float(kind):  # A length cannot be a float expression in sizes.
        bounds = [concrete(b) if isinstance(b, Expr) and not b._raw.loads() else b for b in bounds]
    require(step != 0, "the step of np.arange cannot be 0")
    first, stride, end = (as_expr(bound, kind) for bound in bounds)
    if stop is None:
        first, end = as_expr(0, kind), first
    return cast(ops.arange(first, end, stride, kind), dtype)


TABLE: dict[Any, Callable[..., Any]] = {
    np.zeros_like: _like(0),
    np.empty_like: _like(0),
    np.ones_like: _like(1),
    np.full_like: _full_like,
    np.zeros: lambda shape, dtype=None: ops.zeros(shape, dtype or FLOAT64),
    np.ones: lambda shape, dtype=None, order="C", device=None: ops.ones(shape, dtype or FLOAT64),
    np.full: _full,
    np.eye: lambda N, M=None, k=0, dtype=FLOAT64, order="C", device=None: ops.eye(N, M, k, dtype),
    np.arange: _arange,
    np.astype: lambda x, dtype: cast(x, np.dtype(dtype)),
    np.copy: lambda a: a,
}
