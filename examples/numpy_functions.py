"""A step of k-means under `tenfold.jit`: one compile for all sizes, timed against NumPy."""

import timeit
from functools import partial
from typing import Any

import numpy as np

import tenfold


def kmeans_step(points: Any, centers: Any) -> Any:
    nearest = ((points[:, None] - centers[None]) ** 2).sum(-1).argmin(1)
    members = (nearest[:, None] == np.arange(centers.shape[0], like=centers)).astype(points.dtype)
    return members.T @ points / np.maximum(members.sum(0), 1)[:, None]


def main() -> None:
    compiled, rng = tenfold.jit(kmeans_step), np.random.default_rng(0)
    for count, clusters in ((1_000, 4), (20_000, 10)):
        points = rng.random((count, 16), np.float32)
        arguments = points, points[:clusters]
        np.testing.assert_allclose(compiled(*arguments), kmeans_step(*arguments), atol=1e-3)
        for name, function in (("tenfold", compiled), ("numpy", kmeans_step)):
            seconds = min(timeit.repeat(partial(function, *arguments), number=1, repeat=10))
            print(f"{count:6} points  {name:8} {seconds * 1e3:6.2f} ms")
    print(f"compilations: {compiled.compilations}")


if __name__ == "__main__":
    main()
