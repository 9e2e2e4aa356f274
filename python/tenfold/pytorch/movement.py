"""ATen's operators that create, rearrange, index or update tensors.

The importer gives each result its type.
"""

from typing import Any

from tenfold import ops
from tenfold.dtypes import BOOL, FLOAT64, INT64, is_float
from tenfold.errors import Unsupported
from tenfold.operands import as_operand, as_tensor, common_dtype, normalize_axes
from tenfold.pytorch.elementwise import Table
from tenfold.tracing.assignment import assigned
from tenfold.values import Tensor


def _is(size: Any, value: int) -> bool:
    """PyTorch's symbolic sizes are never 0 or 1 where that would change a rank, and never -1."""
    return isinstance(size, int) and size == value


def _same(x: Any, *args: Any, **placement: Any) -> Any:
    return x


def _filled(shape: Any, value: Any, **placement: Any) -> Tensor:
    return ops.broadcast_to(as_tensor(value, common_dtype([as_operand(value)])), shape)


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


def _pad(x: Tensor, pad: Any, value: Any = 0) -> Tensor:
    before, after = ([0] * (x.ndim - len(pad) // 2) + list(pad[side::2])[::-1] for side in (0, 1))
    return ops.pad(x, before, after, value=as_tensor(as_tensor(value, common_dtype([value])), x.dtype))


def _places(indices: Any) -> Any:
    if any(index is not None and index.dtype.name in ("bool", "uint8") for index in indices):
        raise Unsupported("a mask cannot be an index")
    return tuple(slice(None) if index is None else index for index in indices)


def _index_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    if accumulate:
        raise Unsupported("accumulate is not supported")
    is_mask = len(indices) == 1 and indices[0].dtype == BOOL
    return assigned(x, indices[0] if is_mask else _places(indices), values)


def _from_start(indices: Tensor) -> Tensor:
    """Where PyTorch refuses a negative index, which the library would count from the end."""
    places = as_tensor(indices, INT64)
    return ops.where(places < 0, places - 2**40, places)


def _top(x: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    places = ops.argtopk(x, k, dim, largest)
    return ops.gather_elements(x, places, dim), places


def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    places = ops.argsort(x, dim, descending)
    return ops.gather_elements(x, places, dim), places


def _scatter(mode: Any) -> Any:
    def scatter(x: Tensor, dim: int, index: Tensor, src: Any) -> Tensor:
        is_tensor = isinstance(src, Tensor)
        updates = src[tuple(map(slice, index.shape))] if is_tensor else ops.full(index.shape, src, x.dtype)
        return ops.scatter_elements(x, _from_start(index), updates, dim, mode)

    return scatter


MOVEMENT: Table = dict.fromkeys(("alias", "clone", "detach", "lift_fresh_copy", "_to_copy"), _same)
MOVEMENT |= {
    "_assert_tensor_metadata": lambda *args, **expected: None,
    "prims::convert_element_type": _same,
    "sym_size.int": lambda x, dim: x.shape[dim],
    "sym_numel": lambda x: x.size,
    "copy": lambda x, src, non_blocking=False: ops.broadcast_to(src, x.shape),
    "scalar_tensor": lambda value, **placement: _filled((), value),
    "full": _filled,
    "full_like": lambda x, value, **placement: _filled(x.shape, value),
    "empty.memory_format": lambda size, **placement: _filled(size, 0),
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
    "embedding": lambda weight, indices, *for_training: ops.take(weight, _from_start(indices), 0),
    "index_select": lambda x, dim, index: ops.take(x, _from_start(index).reshape(-1), dim),
    "gather": lambda x, dim, index, sparse_grad=False: ops.gather_elements(x, _from_start(index), dim),
    "index": lambda x, indices: x[_places(indices)],
    "_unsafe_index": lambda x, indices: x[_places(indices)],
    "index_put": _index_put,
    "slice_scatter": _slice_scatter,
    "select_scatter": lambda x, src, dim, index: assigned(x, _key(x, dim, index), src),
    "topk": _top,
    "sort": _sort,
    "sort.stable": _sort,
    "scatter.src": _scatter("update"),
    "scatter.value": _scatter("update"),
    "scatter_add": _scatter("add"),
}
