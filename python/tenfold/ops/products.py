"""Products.

Operands meet in one type by NumPy's rules, and 16-bit floats accumulate in float32.
"""

from tenfold.calls import call
from tenfold.operands import as_int, promoted
from tenfold.values import Operand, Tensor


def matmul(a: Operand, b: Operand, bias: Operand | None = None) -> Tensor:
    """The products of the matrices in the last two axes of `a` and `b`, whose other axes are broadcast
    together.

    A vector counts as one row of a or one column of b, and the result lacks that axis. The sums start from
    `bias`, if it is given, broadcast to the result.
    """
    return call("matmul", *promoted([a, b] if bias is None else [a, b, bias]))


def integer_matmul(
    a: Operand,
    b: Operand,
    a_zero: Operand | None = None,
    b_zero: Operand | None = None,
    bias: Operand | None = None,
) -> Tensor:
    """matmul(`a` - `a_zero`, `b` - `b_zero`, `bias`) in int32, for operands of int8 or uint8.

    A zero point has the type of its operand, and is broadcast to it.
    """
    return call("integer_matmul", a, b, a_zero, b_zero, bias)


def block_matmul(
    x: Operand,
    codes: Operand,
    scales: Operand,
    zero_points: Operand | None = None,
    bias: Operand | None = None,
    bits: int = 4,
    rounds_input: bool = False,
) -> Tensor:
    """`x`, [..., k], times weights [k, n] that are stored as codes of 2, 4 or 8 `bits`, plus `bias`, [n].

    `codes` is uint8 [n, blocks, bytes], with the lowest bits first. A weight is its code less the zero point
    of its block, times the scale of its block. `scales` and `zero_points` are [n, blocks], and a zero point
    is by default the middle of the range. With `rounds_input`, each block of `x` is first rounded to int8.
    """
    attributes = {"bits": as_int(bits), "rounds_input": bool(rounds_input)}
    return call("block_matmul", x, codes, scales, zero_points, bias, **attributes)


def einsum(equation: str, *operands: Operand) -> Tensor:
    """Einstein summation, as in NumPy.

    `equation`, such as "bij,bjk->bik", has a letter for each axis of `operands`. The letters that the result
    lacks are summed over. One that is repeated in an operand takes its diagonal, and "..." stands for
    broadcast axes. Operands are multiplied in pairs, in the cheapest order.
    """
    return call("einsum", *promoted(operands), equation=equation)


def grouped_matmul(x: Operand, weights: Operand, groups: Operand, bias: Operand | None = None) -> Tensor:
    """For each row of the matrix `x` and each of its `groups`, [rows, choices], the row times that one of
    `weights`, [groups, depth, columns], plus that row of `bias` if it is given.
    """
    return call("grouped_matmul", x, weights, groups, bias)


def det(x: Operand) -> Tensor:
    """The determinants of the square matrices in the last two axes of `x`."""
    return call("det", x)
