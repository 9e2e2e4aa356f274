"""ATen's operators that create or rearrange tensors.

The importer gives each result its type.
"""

import operator
from collections.abc import Callable
from typing import Any

from torch.fx.experimental.symbolic_shapes import optimization_hint

from tenfold import ops, te
from tenfold.dtypes import FLOAT64, INT64, is_float
from tenfold.errors import Unsupported
from tenfold.operands import as_operand, as_tensor, common_dtype, normalize_axes
from tenfold.pytorch.elementwise import Table
from tenfold.pytorch.numbers import fixed
from tenfold.pytorch.tensors import dtype_from, is_dense, memory_order
from tenfold.tracing import composites
from tenfold.tracing.assignment import assigned, assigned_through
from tenfold.values import Tensor


def _is(size: Any, value: int) -> bool:
    """PyTorch's symbolic sizes are never 0 or 1 where that would change a rank, and never -1."""
    return isinstance(size, int) and size == value


def _same(x: Any, *args: Any, **placement: Any) -> Any:
    return x


def _filled(shape: Any, value: Any, *, dtype: Any = None, **placement: Any) -> Tensor:
    exact = as_tensor(value, common_dtype([as_operand(value)]))
    return ops.broadcast_to(as_tensor(exact, dtype and dtype_from(dtype)), shape)


def _arange(start: Any, end: Any, step: Any = 1, **placement: Any) -> Tensor:
    return ops.arange(start, end, step, FLOAT64 if is_float(common_dtype([start, end, step])) else INT64)


def _expand(x: Tensor, size: Any, *, implicit: bool = False) -> Tensor:
    return ops.broadcast_to(x, [x.shape[d - len(size)] if _is(n, -1) else n for d, n in enumerate(size)])


def _squeeze(x: Tensor, dim: Any) -> Tensor:
    return ops.squeeze(x, [d for d in normalize_axes(dim, x.ndim) if _is(x.shape[d], 1)]) if x.ndim else x


def _key(x: Tensor, dim: int, part: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * normalize_axes(dim, x.ndim)[0], part, ...)


def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[_key(x, dim, slice(start, end, step))]


def _slice_scatter(
    x: Tensor, src: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    return assigned(x, _key(x, dim, slice(start, end, step)), src)


def _concatenate(tensors: Any, dim: int = 0) -> Tensor:
    """An empty vector may stand beside tensors of any rank."""
    parts = [x for x in tensors if x.ndim != 1 or not _is(x.shape[0], 0)]
    return ops.concatenate(parts, dim) if parts else as_tensor(tensors[0])


def _sides(x: Tensor, pad: Any) -> tuple[Any, Any]:
    before, after = ([0] * (x.ndim - len(pad) // 2) + list(pad[side::2])[::-1] for side in (0, 1))
    return before, after


def _pad(x: Tensor, pad: Any, value: Any = 0) -> Tensor:
    return ops.pad(x, *_sides(x, pad), value=as_tensor(as_tensor(value, common_dtype([value])), x.dtype))


def _pad_by(mode: Any) -> Any:
    return lambda x, pad: ops.pad(x, *_sides(x, pad), mode)


def _placement(size: Any, stride: Any, offset: Any) -> str:
    """Equal for two views of the same elements. Pools restride their axes of size 1, which moves nothing."""
    return str((list(size), [step for step, n in zip(stride, size, strict=True) if str(n) != "1"], offset))


def _strided_view(source: Any, size: Any, stride: Any, offset: Any = None) -> Callable[..., Tensor]:
    """From the tracer's records of the arguments of as_strided, a function of their values."""
    start = source.storage_offset()
    is_given, offset = offset is not None, start if offset is None else offset
    if _placement(source.shape, source.stride(), start) == _placement(size, stride, offset):
        return _same
    if is_given and fixed(start) is None:
        raise Unsupported("a dynamic offset is not supported")
    first, span = offset - start, sum((n - 1) * step for n, step in zip(size, stride, strict=True))
    if (
        not is_dense(source)
        or optimization_hint(first) < 0
        or optimization_hint(source.numel() - first - span) < 1
    ):
        raise Unsupported("a view of memory beyond its tensor is not supported")

    def view(x: Tensor, size: Any, stride: Any, offset: Any = None) -> Any:
        flat = ops.transpose(x, memory_order(source)).reshape(-1)
        first = 0 if offset is None else offset - fixed(start)
        return te.compute(
            size, lambda *index: flat[first + sum(map(operator.mul, index, stride))], "as_strided"
        )

    return view


def _strided_scatter(source: Any, _: Any, *records: Any) -> Callable[..., Tensor]:
    view = _strided_view(source, *records)
    return lambda x, src, *where: assigned_through(x, lambda places: view(places, *where), src)


def _unfold(x: Tensor, dim: int, size: Any, step: int) -> Tensor:
    if x.ndim == 0:
        return ops.broadcast_to(x, [size])
    axis = normalize_axes(dim, x.ndim)[0]
    return ops.transpose(
        ops.frames(x, size, step, axis), [*(d for d in range(x.ndim + 1) if d != axis + 1), axis + 1]
    )


def _view_as(x: Tensor, dtype: Any) -> Tensor:
    return ops.view(x, dtype_from(dtype))


MOVEMENT: Table = dict.fromkeys(("alias", "clone", "detach", "lift_fresh_copy", "_to_copy"), _same)
MOVEMENT |= {
    "_assert_tensor_metadata": lambda *args, **expected: None,
    "prims::convert_element_type": _same,
    "sym_size.int": lambda x, dim: x.shape[dim],
    "sym_numel": lambda x: x.size,
    "copy": lambda x, src, non_blocking=False: ops.broadcast_to(src, x.shape),
    "scalar_tensor": lambda value, **placement: _filled((), value),
    "full": _filled,
    "full_like": lambda x, value, **placement: _filled(x.shape, value, **placement),
    "empty.memory_format": lambda size, **placement: _filled(size, 0),
    "empty_strided": lambda size, stride, **placement: _filled(size, 0),
    "empty_permuted": lambda size, order, **placement: _filled(size, 0),
    "arange.start_step": _arange,
    "view": ops.reshape,
    "_unsafe_view": ops.reshape,
    "permute": ops.transpose,
    "expand": _expand,
    "squeeze.dim": _squeeze,
    "squeeze.dims": _squeeze,
    "unsqueeze": ops.expand_dims,
    "repeat": ops.tile,
    "flip": lambda x, dims: ops.flip(x, dims) if x.ndim else x,
    "slice": _slice,
    "select.int": lambda x, dim, index: ops.pick(x, index, dim),
    "split_with_sizes": lambda x, sizes, dim=0: ops.split(x, sizes, dim),
    "cat": _concatenate,
    "constant_pad_nd": _pad,
    "tril": lambda x, diagonal=0: ops.tril(x, diagonal),
    "triu": lambda x, diagonal=0: ops.triu(x, diagonal),
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda x, src, dim, index: assigned(x, _key(x, dim, index), src),
    "diagonal": composites.diagonal,
    "diagonal_scatter": lambda x, src, *where: assigned_through(
        x, lambda y: composites.diagonal(y, *where), src
    ),
    "unfold": _unfold,
    "view.dtype": _view_as,
}
MOVEMENT |= {f"reflection_pad{rank}d": _pad_by("reflect") for rank in (1, 2, 3)}
MOVEMENT |= {f"replication_pad{rank}d": _pad_by("edge") for rank in (1, 2, 3)}

# These depend on how PyTorch lays tensors out: each makes an entry from the records of its arguments.
BY_LAYOUT: Table = {"as_strided": _strided_view, "as_strided_scatter": _strided_scatter}
