"""What counts as the same answer."""

from collections.abc import Sequence

import numpy as np

from bench.workloads import Array

TOLERANCE = 1e-4


class WrongAnswer(Exception):
    """An output differs from the reference."""


def check_outputs(actual: Sequence[Array], expected: Sequence[Array], tolerance: float = TOLERANCE) -> float:
    """Returns the worst error as a share of its output's largest value. Integers must match exactly."""
    if len(actual) != len(expected):
        raise WrongAnswer(f"{len(actual)} outputs, expected {len(expected)}")
    worst = 0.0
    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise WrongAnswer(
                f"output {number} is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
            )
        if not np.issubdtype(want.dtype, np.floating):
            if differences := np.count_nonzero(got != want):
                raise WrongAnswer(f"output {number} differs in {differences} of {want.size} elements")
            continue
        error = float(np.abs(got - want).max() / np.abs(want).max())
        if not error <= tolerance:  # written so that a NaN fails
            raise WrongAnswer(f"output {number} is off by {error:.1e} of its largest value")
        worst = max(worst, error)
    return worst
