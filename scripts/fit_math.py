"""Fits the coefficients of the math functions, and writes src/expr/math_coefficients.h.

Usage: python scripts/fit_math.py    (needs mpmath and clang-format-22)
"""

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp

Real = Any  # mpmath's numbers are untyped.
Function = Callable[[Real], Real]

HEADER = Path(__file__).resolve().parent.parent / "src/expr/math_coefficients.h"
PRECISION = {"float32": 24, "float64": 53}
REWEIGHTINGS = 24
mp.dps = 120


@dataclass(frozen=True)
class Approximation:
    """P(t) / Q(t) close to `function` on [low, high], with Q(0) = 1 and P(0) as exact as the type allows."""

    name: str
    dtype: str
    formula: str
    function: Function
    low: Real
    high: Real
    degree: int
    denominator_degree: int = 0


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def horner(coefficients: Sequence[Real], t: Real) -> Real:
    return mp.polyval(coefficients[::-1], t)


def least_squares(gram: list[list[Real]], fixed: dict[int, Real]) -> list[Real]:
    """Minimizes c' G c over the entries of c that are not fixed."""
    free = [i for i in range(len(gram)) if i not in fixed]
    matrix = mp.matrix([[gram[i][j] for j in free] for i in free])
    right = mp.matrix([-mp.fsum(gram[i][j] * value for j, value in fixed.items()) for i in free])
    solution = fixed | dict(zip(free, mp.lu_solve(matrix, right), strict=True))
    return [solution[i] for i in range(len(gram))]


def fit(a: Approximation) -> tuple[list[Real], list[Real], Real]:
    """The numerator, the denominator and their greatest relative error.

    Least squares on P - f Q, reweighted by Lawson's rule, converges on the minimax fit. Coefficients are then
    rounded one at a time, so that the later ones make up for the rounding of the earlier ones.
    """
    split, bits = a.degree + 1, PRECISION[a.dtype]
    count = 8 * (split + a.denominator_degree)
    points = [a.low + (a.high - a.low) * mp.sin(mp.pi * (i + 0.5) / (2 * count)) ** 2 for i in range(count)]
    values = [a.function(t) for t in points]
    columns = [[t**k / f for t, f in zip(points, values, strict=True)] for k in range(split)]
    columns += [[-(t**k) for t in points] for k in range(a.denominator_degree + 1)]
    fixed = {0: rounded(a.function(mp.mpf(10) ** -30), bits), split: mp.one}

    def errors(c: list[Real]) -> list[Real]:
        ratios = [horner(c[:split], t) / horner(c[split:], t) for t in points]
        return [abs(ratio / f - 1) for ratio, f in zip(ratios, values, strict=True)]

    weights, scales = [mp.one] * count, [mp.one] * count
    for step in range(REWEIGHTINGS):
        weighted = [[x * w / q**2 for x, w, q in zip(u, weights, scales, strict=True)] for u in columns]
        gram = [[mp.fdot(u, v) for v in columns] for u in weighted]
        c = least_squares(gram, fixed)
        scales = [horner(c[split:], t) for t in points]
        if step >= 4:  # The denominator has settled.
            weights = [w * e for w, e in zip(weights, errors(c), strict=True)]
            total = mp.fsum(weights)
            weights = [w / total for w in weights]

    for i in sorted(set(range(len(c))) - set(fixed), key=lambda i: i if i < split else i - split):
        fixed[i] = rounded(least_squares(gram, fixed)[i], bits)
    c = [fixed[i] for i in range(len(c))]
    return c[:split], c[split:], max(errors(c))


def over_root(function: Function) -> Function:
    """An odd function f as g, where f(x) = x g(x^2)."""
    return lambda t: function(mp.sqrt(t)) / mp.sqrt(t)


def log_tail(t: Real) -> Real:
    return (2 * over_root(mp.atanh)(t) - 2 - 2 * t / 3) / t**2


def approximations() -> list[Approximation]:
    reach = mp.ln2 * 1.001  # Range reduction rounds, and so may overshoot.
    ratio = ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2
    octant = (mp.pi / 4) ** 2
    result = [
        Approximation("root_exp", "float32", "exp(t / 2)", lambda t: mp.exp(t / 2), -reach, reach, 6),
        Approximation(
            "exp_tail",
            "float64",
            "(exp(t) - 1 - t) / t^2",
            lambda t: (mp.expm1(t) - t) / t**2,
            -reach / 2,
            reach / 2,
            10,
        ),
    ]
    for dtype, log, sin, cos in [("float32", 1, 3, 4), ("float64", 7, 6, 7)]:
        result += [
            Approximation("log_tail", dtype, "(2 atanh(x) - 2 x - 2 x^3 / 3) / x^5", log_tail, 0, ratio, log),
            Approximation("sin", dtype, "sin(x) / x", over_root(mp.sin), 0, octant, sin),
            Approximation("cos", dtype, "cos(x)", lambda t: mp.cos(mp.sqrt(t)), 0, octant, cos),
        ]
    # Each interval ends where the function rounds to 1.
    for name, dtype, end, degrees in [
        ("tanh", "float32", 81, (4, 4)),
        ("tanh", "float64", 364, (9, 10)),
        ("erf", "float32", 15.375, (5, 5)),
        ("erf", "float64", 35.125, (12, 12)),
    ]:
        function = over_root(getattr(mp, name))
        result.append(Approximation(name, dtype, f"{name}(x) / x", function, 0, mp.mpf(end), *degrees))
    return result


def array(name: str, values: Sequence[Real]) -> str:
    return f"inline constexpr double {name}[] = {{{', '.join(repr(float(v)) for v in values)}}};\n"


def declare(a: Approximation) -> str:
    numerator, denominator, error = fit(a)
    name = f"{a.name}_{a.dtype}"
    text = f"/// {a.formula} for t in [{float(a.low):.4g}, {float(a.high):.4g}], within {float(error):.1e}.\n"
    if a.denominator_degree == 0:
        return text + array(name, numerator)
    text += array(f"{name}_numerator", numerator) + array(f"{name}_denominator", denominator)
    return text + f"inline constexpr double {name}_end = {float(a.high)};\n"


def turn_digits(dtype: str, bits: int, count: int) -> str:
    with mp.workprec(bits * (count + 2)):
        digits = [int(mp.ldexp(1 / (2 * mp.pi), bits * (i + 1))) % 2**bits for i in range(count)]
    text = f"/// The digits of 1 / (2 pi) in base 2^{bits}.\n"
    return text + array(f"turn_digits_{dtype}", digits)


def main() -> None:
    opening = (
        "// The coefficients of the math functions. Written by scripts/fit_math.py; do not edit.\n"
        "//\n"
        "// Each polynomial is in t, lowest power first. Where a formula is in x, t is x^2. "
        "Errors are relative.\n"
        "#pragma once\n\nnamespace tenfold::coefficients {\n"
    )
    parts = [opening, *map(declare, approximations())]
    parts += [turn_digits("float32", 29, 7), turn_digits("float64", 53, 23)]
    HEADER.write_text("\n".join([*parts, "}  // namespace tenfold::coefficients\n"]))
    subprocess.run(["clang-format-22", "-i", HEADER], check=True)


if __name__ == "__main__":
    main()
