"""Activations.

The activation functions of neural networks, applied to each element.
"""

from typing import Literal

from tenfold.calls import Constant, Value, floating, pointwise
from tenfold.errors import InvalidModel


def relu(x: Value | Constant) -> Value:
    """max(`x`, 0). A NaN stays."""
    return pointwise("relu", x)


def leaky_relu(x: Value | Constant, alpha: float = 0.01) -> Value:
    """`x`, times `alpha` where it is negative."""
    return floating("leaky_relu", x, alpha=alpha)


def prelu(x: Value | Constant, slope: Value | Constant) -> Value:
    """`x`, times `slope` where it is negative. The two are broadcast together."""
    return pointwise("prelu", x, slope)


def thresholded_relu(x: Value | Constant, alpha: float = 1.0) -> Value:
    """`x` where it exceeds `alpha`, and 0 elsewhere."""
    return floating("thresholded_relu", x, alpha=alpha)


def elu(x: Value | Constant, alpha: float = 1.0) -> Value:
    """`x` where it is positive, and `alpha` (exp(x) - 1) elsewhere."""
    return floating("elu", x, alpha=alpha)


def selu(x: Value | Constant, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Value:
    """`gamma` elu(`x`, `alpha`)."""
    return floating("selu", x, alpha=alpha, gamma=gamma)


def celu(x: Value | Constant, alpha: float = 1.0) -> Value:
    """`x` where it is positive, and `alpha` (exp(x / alpha) - 1) elsewhere."""
    return floating("celu", x, alpha=alpha)


def sigmoid(x: Value | Constant) -> Value:
    """1 / (1 + exp(-`x`))."""
    return floating("sigmoid", x)


def hard_sigmoid(x: Value | Constant, alpha: float = 0.2, beta: float = 0.5) -> Value:
    """`alpha` `x` + `beta`, clipped to [0, 1]."""
    return floating("hard_sigmoid", x, alpha=alpha, beta=beta)


def swish(x: Value | Constant, alpha: float = 1.0) -> Value:
    """`x` sigmoid(`alpha` x), which is also called SiLU."""
    return floating("swish", x, alpha=alpha)


def hard_swish(x: Value | Constant) -> Value:
    """`x` hard_sigmoid(x, 1/6, 1/2)."""
    return floating("hard_swish", x)


def gelu(x: Value | Constant, approximate: Literal["none", "tanh"] = "none") -> Value:
    """`x` times the normal distribution function of x: exact if `approximate` is "none", or by "tanh"."""
    if approximate not in ("none", "tanh"):
        raise InvalidModel(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return floating("gelu_tanh" if approximate == "tanh" else "gelu", x)


def softplus(x: Value | Constant) -> Value:
    """log(1 + exp(`x`)), without overflow."""
    return floating("softplus", x)


def softsign(x: Value | Constant) -> Value:
    """`x` / (1 + |x|)."""
    return floating("softsign", x)


def mish(x: Value | Constant) -> Value:
    """`x` tanh(softplus(x))."""
    return floating("mish", x)


def shrink(x: Value | Constant, threshold: float = 0.5, bias: float = 0.0) -> Value:
    """0 where |`x`| is at most `threshold`, and elsewhere x moved toward 0 by `bias`."""
    return floating("shrink", x, threshold=threshold, bias=bias)
