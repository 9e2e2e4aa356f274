"""Ten typical functions of NumPy arrays, as people write them."""

from collections.abc import Callable
from typing import Any

import numpy as np


def standardize(x: Any) -> Any:
    return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)


def softmax(x: Any) -> Any:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def pairwise_distances(x: Any) -> Any:
    return np.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))


def kmeans_step(points: Any, centers: Any) -> Any:
    nearest = ((points[:, None] - centers[None]) ** 2).sum(-1).argmin(1)
    members = (nearest[:, None] == np.arange(len(centers))).astype(points.dtype)
    return members.T @ points / np.maximum(members.sum(0), 1)[:, None]


def heat_step(u: Any) -> Any:
    out = u.copy()
    out[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return out


def black_scholes(spot: Any, strike: Any, years: Any, rate: float, volatility: float) -> Any:
    def normal_cdf(x: Any) -> Any:
        return 0.5 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d) - strike * np.exp(-rate * years) * normal_cdf(d - spread)


def gravity(position: Any, mass: Any) -> Any:
    apart = position[None] - position[:, None]
    squared = (apart * apart).sum(-1) + 0.01
    return (apart * (mass / (squared * np.sqrt(squared)))[..., None]).sum(1)


def logistic_gradient(x: Any, labels: Any, weights: Any) -> Any:
    return x.T @ (1 / (1 + np.exp(-(x @ weights))) - labels) / x.shape[0]


def cross_entropy(logits: Any, labels: Any) -> Any:
    shifted = logits - logits.max(1, keepdims=True)
    return (np.log(np.exp(shifted).sum(1)) - np.take_along_axis(shifted, labels[:, None], 1)[:, 0]).mean()


def workloads(n: int) -> dict[Callable[..., Any], tuple[Any, ...]]:
    """Arguments for each function. Most have about n * n elements."""
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> Any:
        return rng.random(shape, np.float32)

    return {
        standardize: (draw(n, n),),
        softmax: (draw(n, n),),
        gelu: (draw(n, n),),
        pairwise_distances: (draw(n // 2, 32),),
        kmeans_step: (draw(20 * n, 16), draw(10, 16)),
        heat_step: (draw(n, n),),
        black_scholes: (draw(n * n) + 1, draw(n * n) + 1, draw(n * n) + 0.5, 0.02, 0.3),
        gravity: (draw(n // 2, 3), draw(n // 2)),
        logistic_gradient: (draw(10 * n, 100), draw(10 * n), draw(100) - 0.5),
        cross_entropy: (draw(n, n), rng.integers(0, n, n, np.int32)),
    }
