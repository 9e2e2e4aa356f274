"""Helpers for the tests of the kernel language."""

import numpy as np

import tenfold
from tenfold import te

rng = np.random.default_rng(0)


def floats(*shape, dtype="float32"):
    return rng.standard_normal(shape).astype(dtype)


def whole(*shape, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    return rng.integers(-8, 9, shape).astype(dtype)


def inputs_like(arrays, symbolic=False):
    """A placeholder for each array. With `symbolic`, axes of equal size above 1 share a dimension."""
    return [
        te.placeholder(
            [f"n{size}" if symbolic and size > 1 else size for size in array.shape], array.dtype, f"x{i}"
        )
        for i, array in enumerate(arrays)
    ]


def compiled(build, *arrays, symbolic=False, **options):
    """The model for what `build` makes of a placeholder for each array."""
    inputs = inputs_like(arrays, symbolic)
    return tenfold.compile(tenfold.Graph(inputs, build(*inputs)), **options)


def run(build, *arrays, **options):
    return compiled(build, *arrays, **options)(*arrays)


def assert_same(actual, expected, tolerance=0.0):
    """Types and shapes too. Takes arrays, or sequences of them."""
    if isinstance(expected, tuple | list):
        for one, other in zip(
            actual if isinstance(actual, tuple | list) else (actual,), expected, strict=True
        ):
            assert_same(one, other, tolerance)
    elif tolerance:
        np.testing.assert_allclose(actual, np.asarray(expected), rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)
