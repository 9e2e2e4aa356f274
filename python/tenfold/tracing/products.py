"""NumPy's products of arrays."""

import math
from collections.abc import Callable
from functools import partial
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from tenfold.operands import (
    normalize_axes,
)
from tenfold.tracing.casts import array, in_common_type
from tenfold.tracing.trace import require, shape_of
from tenfold.values import Tensor


def _on_counts(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A product of bools says whether any pair holds."""

    def on_any_type(*operands: Any) -> Any:
        arrays = in_common_type([array(operand) for operand in operands])
        is_bool = arrays[0].dtype == BOOL
        return product(*(ops.asarray(x, INT64) for x in arrays)) != 0 if is_bool else product(*arrays)

    return on_any_type


def _dot(a: Tensor, b: Tensor) -> Any:
    if a.ndim and b.ndim > 2:
        return _tensordot(a, b, (-1, -2))
    product = a @ b if a.ndim and b.ndim else a * b
    if a.dtype not in (FLOAT32, FLOAT64) or max(a.ndim, b.ndim) > 2 or not product.ndim:
        return product
    # NumPy hands a factor of one element to BLAS, which for a zero does not read the other, even its NaNs.
    is_skipped = (_is_one_zero(a) | _is_one_zero(b)) & (math.prod(shape_of(product)) > 1)
    return ops.where(is_skipped, 0, product)


def _is_one_zero(x: Tensor) -> Any:
    corner = x[(slice(1),) * x.ndim] if x.ndim else x
    return ops.max(corner == 0) & (math.prod(shape_of(x)) == 1)


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = in_common_type([a, b])
    summed = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = list(ascii_lowercase[: a.ndim]), list(ascii_uppercase[: b.ndim])
    for d, e in zip(normalize_axes(summed[0], a.ndim), normalize_axes(summed[1], b.ndim), strict=True):
        require(shape_of(a)[d] == shape_of(b)[e], "the axes that are summed over differ in size")
        right[e] = left[d]
    kept = [letter for letter in left + right if (left + right).count(letter) == 1]
    return ops.einsum("{},{}->{}".format(*map("".join, (left, right, kept))), a, b)


def _einsum(equation: str, *operands: Any, optimize: Any = False) -> Tensor:
    return _on_counts(partial(ops.einsum, equation))(*operands)


matmul = _on_counts(ops.matmul)

TABLE: dict[Any, Callable[..., Any]] = {
    np.dot: _on_counts(_dot),
    np.tensordot: lambda a, b, axes=2: _on_counts(partial(_tensordot, axes=axes))(a, b),
    np.outer: _on_counts(lambda a, b: a.reshape(-1, 1) * b.reshape(-1)),
    np.einsum: _einsum,
}
