"""Segment sums.

A segment sum sorts rows into groups, the segments, by an id for each row, and adds up each group. With the
ids [0, 2, 0], the rows [a, b, c] give [a + c, 0, b].

The dense form sums the rows of `data` as they come, so it has an id for each. The sparse forms first look the
rows up by `indices`, and have an id for each index: a row may count many times or never, as in an embedding
bag or a graph's messages. With the indices [2, 2, 0] and the ids [0, 0, 1], the same rows give [c + c, a].
The rows that are looked up are never stored.

`segment_ids` may come in any order, and an empty segment is zero. An id or index that is negative or too
large fails the call. The result has `num_segments` rows, or by default the largest id plus one, which is
found at run time.
"""

from tenfold import _compiler
from tenfold.calls import call
from tenfold.dtypes import INT64
from tenfold.operands import as_index, as_tensor, located
from tenfold.ops import arithmetic, reduction
from tenfold.values import Expr, Operand, Size, Tensor


def _sum_segments(
    data: Operand, indices: Operand | None, segment_ids: Operand, num_segments: Size | None, divisor: str
) -> Tensor:
    ids, measured = as_tensor(segment_ids), None
    if num_segments is None:
        rows = arithmetic.maximum(reduction.max(as_tensor(ids, INT64)), -1) + 1
        with located():
            count, raw = _compiler.measure(rows._raw, "segments")
        measured = Tensor(raw)
    else:
        count = as_index(num_segments, "num_segments")
    return call("segment_sum", data, indices, ids, measured, num_segments=Expr(count), divisor=divisor)


def segment_sum(data: Operand, segment_ids: Operand, num_segments: Size | None = None) -> Tensor:
    """Row s is the sum of `data`[j] over all j with `segment_ids`[j] == s."""
    return _sum_segments(data, None, segment_ids, num_segments, "one")


def sparse_segment_sum(
    data: Operand, indices: Operand, segment_ids: Operand, num_segments: Size | None = None
) -> Tensor:
    """Row s is the sum of `data`[`indices`[j]] over all j with `segment_ids`[j] == s."""
    return _sum_segments(data, indices, segment_ids, num_segments, "one")


def sparse_segment_mean(
    data: Operand, indices: Operand, segment_ids: Operand, num_segments: Size | None = None
) -> Tensor:
    """The sparse_segment_sum, divided by each segment's length."""
    return _sum_segments(data, indices, segment_ids, num_segments, "length")


def sparse_segment_sqrtn(
    data: Operand, indices: Operand, segment_ids: Operand, num_segments: Size | None = None
) -> Tensor:
    """The sparse_segment_sum, divided by the square root of each segment's length."""
    return _sum_segments(data, indices, segment_ids, num_segments, "sqrt_length")
