"""Products.

Operands meet in one type by NumPy's rules, and 16-bit floats accumulate in float32.
"""

from tenfold.calls import call
from tenfold.operands import promoted
from tenfold.values import Operand, Tensor


def matmul(a: Operand, b: Operand, bias: Operand | None = None) -> Tensor:
    """The products of the matrices in the last two axes of `a` and `b`, whose other axes are broadcast
    together.

    A vector counts as one row of a or one column of b, and the result lacks that axis. The sums start from
    `bias`, if it is given, broadcast to the result.
    """
    return call("matmul", *promoted([a, b] if bias is None else [a, b, bias]))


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
