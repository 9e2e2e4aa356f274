"""Batch inference with Ray Data. The model is compiled once, and reaches each worker as a pickle."""

from typing import Any

import numpy as np
import ray

import tenfold
from tenfold import ops, te


class Classify:
    def __init__(self, model: tenfold.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"data": batch["data"], "label": self.model(batch["data"])}


def main() -> None:
    random = np.random.default_rng(0)
    weights = random.integers(-9, 9, (16, 4)).astype("float32")
    rows = random.integers(-9, 9, (1000, 16)).astype("float32")

    x = te.placeholder((te.dim("batch"), 16), "float32", name="x")
    # Ray gives each worker one processor. For a mixed cluster, pass a list of targets too.
    model = tenfold.compile(tenfold.Graph([x], [ops.argmax(x @ weights, axis=1)]), threads=1)

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    labelled = ray.data.from_numpy(rows).map_batches(
        Classify, fn_constructor_args=(model,), batch_size=128, compute=ray.data.ActorPoolStrategy(size=1)
    )
    results = labelled.take_all()
    ray.shutdown()
    agreeing = sum(row["label"] == np.argmax(row["data"] @ weights) for row in results)
    print(f"{agreeing} of {len(rows)} labels agree with NumPy")


if __name__ == "__main__":
    main()
