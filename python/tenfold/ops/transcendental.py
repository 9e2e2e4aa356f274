"""Roots, exponentials, logarithms and trigonometry.

Each works on every element. Integers become float64.
"""

from tenfold.calls import Constant, Value, floating


def sqrt(x: Value | Constant) -> Value:
    """The square root of `x`."""
    return floating("sqrt", x)


def rsqrt(x: Value | Constant) -> Value:
    """1 / sqrt(`x`)."""
    return floating("rsqrt", x)


def exp(x: Value | Constant) -> Value:
    """e to the power of `x`."""
    return floating("exp", x)


def expm1(x: Value | Constant) -> Value:
    """exp(`x`) - 1, accurate near 0."""
    return floating("expm1", x)


def log(x: Value | Constant) -> Value:
    """The natural logarithm of `x`."""
    return floating("log", x)


def log2(x: Value | Constant) -> Value:
    """The logarithm of `x` to base 2, exact at its powers."""
    return floating("log2", x)


def log10(x: Value | Constant) -> Value:
    """The logarithm of `x` to base 10, exact at its powers."""
    return floating("log10", x)


def log1p(x: Value | Constant) -> Value:
    """log(1 + `x`), accurate near 0."""
    return floating("log1p", x)


def erf(x: Value | Constant) -> Value:
    """The error function of `x`."""
    return floating("erf", x)


def sin(x: Value | Constant) -> Value:
    """The sine of `x` radians."""
    return floating("sin", x)


def cos(x: Value | Constant) -> Value:
    """The cosine of `x` radians."""
    return floating("cos", x)


def tan(x: Value | Constant) -> Value:
    """The tangent of `x` radians."""
    return floating("tan", x)


def arcsin(x: Value | Constant) -> Value:
    """The angle in [-pi/2, pi/2] whose sine is `x`."""
    return floating("arcsin", x)


def arccos(x: Value | Constant) -> Value:
    """The angle in [0, pi] whose cosine is `x`."""
    return floating("arccos", x)


def arctan(x: Value | Constant) -> Value:
    """The angle in [-pi/2, pi/2] whose tangent is `x`."""
    return floating("arctan", x)


def sinh(x: Value | Constant) -> Value:
    """The hyperbolic sine of `x`."""
    return floating("sinh", x)


def cosh(x: Value | Constant) -> Value:
    """The hyperbolic cosine of `x`."""
    return floating("cosh", x)


def tanh(x: Value | Constant) -> Value:
    """The hyperbolic tangent of `x`."""
    return floating("tanh", x)


def arcsinh(x: Value | Constant) -> Value:
    """The number whose hyperbolic sine is `x`."""
    return floating("arcsinh", x)


def arccosh(x: Value | Constant) -> Value:
    """The non-negative number whose hyperbolic cosine is `x`."""
    return floating("arccosh", x)


def arctanh(x: Value | Constant) -> Value:
    """The number whose hyperbolic tangent is `x`."""
    return floating("arctanh", x)
