"""ATen's operators that read or update at places given by data, and those that sort."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tenfold import ops, te
from tenfold.dtypes import BOOL, INT64, as_dtype, is_float
from tenfold.errors import Unsupported
from tenfold.operands import as_tensor
from tenfold.pytorch.elementwise import Table
from tenfold.pytorch.layers import widened
from tenfold.tracing.assignment import assigned
from tenfold.values import Tensor


def _places(indices: Any) -> Any:
    if any(index is not None and index.dtype.name in ("bool", "uint8") for index in indices):
        raise Unsupported("a mask cannot be an index")
    return tuple(slice(None) if index is None else index for index in indices)


def _index_put(x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Tensor:
    *skipped, last = indices
    if all(index is None for index in skipped) and last.dtype == BOOL and values.ndim == 0 and not accumulate:
        return assigned(x, ops.broadcast_to(last, x.shape[: len(skipped) + last.ndim]), values)
    return assigned(x, _places(indices), values, "add" if accumulate else "update")


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    chosen = ops.broadcast_to(mask, x.shape).reshape(-1)
    places = ops.where(chosen, ops.cumsum(as_tensor(chosen, INT64), 0), 0)
    return ops.where(chosen, ops.take(ops.pad(source.reshape(-1), [1], [0]), places), x.reshape(-1)).reshape(
        x.shape
    )


def _from_start(indices: Tensor) -> Tensor:
    """Where PyTorch refuses a negative index: the library counts only signed ones from the end."""
    if indices.node.op == "broadcast_to":  # The compiler must still see that whole rows share an index.
        return ops.broadcast_to(_from_start(as_tensor(indices.node.inputs[0])), indices.shape)
    return as_tensor(indices, as_dtype("uint64"))


def _on_vectors(function: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch lets a tensor with no axes count as a vector here."""

    def lifted(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        vectors = [v[None] if isinstance(v, Tensor) and v.ndim == 0 else v for v in (x, *args)]
        results = function(*vectors, **kwargs)
        if x.ndim > 0:
            return results
        return results.reshape(()) if isinstance(results, Tensor) else [each.reshape(()) for each in results]

    return lifted


def _gather(x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Tensor:
    source, places = (each if each.ndim else each[None] for each in (x, index))
    return ops.gather_elements(source, _from_start(places), dim).reshape(index.shape)


def _top(x: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    places = ops.argtopk(x, k, dim, largest)
    return ops.gather_elements(x, places, dim), places


def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    places = ops.argsort(x, dim, descending)
    return ops.gather_elements(x, places, dim), places


def _search(
    ordered: Tensor, x: Tensor, *, out_int32: bool = False, right: bool = False, side: str | None = None
) -> Any:
    """By bisection along the last axis, which finds a bit of each place in each step."""
    length = ordered.shape[-1]
    if not isinstance(length, int):
        raise Unsupported("a dynamic number of boundaries is not supported")
    values = x.reshape(*ordered.shape[:-1], -1) if ordered.ndim > 1 else x.reshape(x.size)
    count: Any = ops.zeros(values.shape, INT64)
    for bit in reversed(range(length.bit_length())):
        further = count + 2**bit
        probe = ops.take_along_axis(ordered, ops.minimum(further, length) - 1, -1)
        is_beyond = probe > values if right or side == "right" else probe >= values
        count = ops.where(is_beyond | (further > length), count, further)
    return count.reshape(x.shape)


def _scatter(x: Tensor, dim: int, index: Tensor, src: Any, mode: Any = "update") -> Tensor:
    is_tensor = isinstance(src, Tensor)
    updates = src[tuple(map(slice, index.shape))] if is_tensor else ops.full(index.shape, src, x.dtype)
    return ops.scatter_elements(x, _from_start(index), updates, dim, mode)


def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    mode, identity = {
        "prod": ("mul", 1),
        "amax": ("max", te.lowest(x.dtype)),
        "amin": ("min", te.highest(x.dtype)),
    }.get(reduce, ("add", 0))
    result = _scatter(x if include_self else _scatter(x, dim, index, identity), dim, index, src, mode)
    if reduce != "mean":
        return result
    counts = ops.maximum(_scatter(ops.full(x.shape, int(include_self), INT64), dim, index, 1, "add"), 1)
    return result / as_tensor(counts, x.dtype) if is_float(x.dtype) else result // counts


def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    scales: Any = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """The modes are sum, mean and max. An empty bag gives zeros."""
    rows = widened(ops.take(weight, _from_start(indices), 0))
    rows = rows if scales is None else rows * scales[:, None]
    edges = as_tensor(offsets, INT64)
    edges = edges if include_last_offset else ops.concatenate([edges, ops.full(1, indices.shape[0], INT64)])

    def over_bag(reduce: Any, value: Callable[[Any], Any], bag: Any) -> Any:
        k = te.reduce_axis(edges[bag + 1] - edges[bag])
        is_kept = True if padding_idx < 0 else indices[edges[bag] + k] != padding_idx
        return reduce(value(edges[bag] + k), axis=k, where=is_kept)

    bags, reduce = edges.shape[0] - 1, te.max if mode == 2 else te.sum
    totals = te.compute(
        (bags, weight.shape[1]), lambda b, j: over_bag(reduce, lambda i: rows[i, j], b), "bags"
    )
    if mode == 0:
        return [totals]
    counts = te.compute((bags, 1), lambda b, _: over_bag(te.sum, lambda i: te.const(1.0), b), "bag_sizes")
    return [totals / ops.maximum(counts, 1) if mode == 1 else ops.where(counts > 0, totals, 0)]


INDEXING: Table = {
    "embedding": lambda weight, indices, *for_training: ops.take(weight, _from_start(indices), 0),
    "_embedding_bag": _embedding_bag,
    "_embedding_bag_forward_only": _embedding_bag,
    "index_select": _on_vectors(lambda x, dim, index: ops.take(x, _from_start(index), dim)),
    "gather": _gather,
    "index": lambda x, indices: x[_places(indices)],
    "_unsafe_index": lambda x, indices: x[_places(indices)],
    "index_put": _index_put,
    "_unsafe_index_put": _index_put,
    "masked_scatter": _masked_scatter,
    "searchsorted.Tensor": _search,
    "bucketize.Tensor": lambda x, boundaries, **how: _search(boundaries, x, **how),
    "topk": _on_vectors(_top),
    "sort": _on_vectors(_sort),
    "sort.stable": _on_vectors(_sort),
    "scatter.src": _on_vectors(_scatter),
    "scatter.value": _on_vectors(_scatter),
    "scatter_add": _on_vectors(partial(_scatter, mode="add")),
    "scatter_reduce.two": _on_vectors(_scatter_reduce),
}
