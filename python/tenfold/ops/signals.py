"""Signals and random numbers.

The last axis of a signal has the real part and, if its size is 2, the imaginary part. Random numbers with a
`seed` are the same in every call. Without one, each call draws new ones.
"""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from tenfold.calls import Reals, Sizes, call
from tenfold.dtypes import as_dtype
from tenfold.operands import as_int, as_size
from tenfold.values import Operand, Shape, Size, Tensor


def dft(x: Operand, axis: int = -2, inverse: bool = False) -> Tensor:
    """The complex discrete Fourier transform of `x` along `axis`, or its `inverse`, which divides by the
    length.

    The time is n log n for a fixed length n with small prime factors, and n squared for any other.
    """
    return call("dft", x, axis=as_int(axis), inverse=bool(inverse))


def frames(x: Operand, length: Size, step: Size, axis: int = -1) -> Tensor:
    """The runs of `length` elements that start every `step` along `axis` of `x`, which becomes two: run, and
    place in it.
    """
    return call("frames", x, length=as_size(length), step=as_size(step), axis=as_int(axis))


def cosine_window(
    size: Size, period: Size, coefficients: Sequence[float], dtype: DTypeLike = "float32"
) -> Tensor:
    """A vector of `size` and `dtype` whose element n is the sum of `coefficients`[k] cos(2 pi k n /
    `period`).
    """
    return call(
        "cosine_window",
        size=as_size(size),
        period=as_size(period),
        coefficients=Reals(coefficients),
        dtype=as_dtype(dtype),
    )


def _drawn(name: str, seed: int | None, *inputs: Operand, **attributes: object) -> Tensor:
    if seed is None:
        return call(name, *inputs, call("random_key"), seed=0, **attributes)
    return call(name, *inputs, seed=as_int(seed), **attributes)


def random_uniform(shape: Shape, seed: int | None = None, dtype: DTypeLike = "float32") -> Tensor:
    """Floats of `shape` and `dtype` that `seed` spreads evenly over [0, 1)."""
    return _drawn("random_uniform", seed, shape=Sizes(shape), dtype=as_dtype(dtype))


def random_normal(shape: Shape, seed: int | None = None, dtype: DTypeLike = "float32") -> Tensor:
    """Floats of `shape` and `dtype` that `seed` draws from the normal distribution with mean 0 and variance
    1.
    """
    return _drawn("random_normal", seed, shape=Sizes(shape), dtype=as_dtype(dtype))


def random_categorical(logits: Operand, count: Size, seed: int | None = None) -> Tensor:
    """For each row of the matrix `logits`, `count` int64 columns that `seed` draws by the row's softmax."""
    return _drawn("random_categorical", seed, logits, count=as_size(count))
