"""Batch inference with Ray Data. The model is compiled once, and reaches each worker as a pickle."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import tenfold
from tenfold import ops, te


class Classify:
    def __init__(self, model: tenfold.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"data": batch["data"], "label": self.model(batch["data"])}


def keep_ray_to_this_machine(home: str) -> None:
    """Gives Ray a cluster on the loopback interface that reports nothing. It must precede `import ray`."""
    # Without this file, Ray asks the clouds' metadata servers where it runs, even with reporting off.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(HOME=home, RAY_TMPDIR=home, RAY_ADDRESS="local", RAY_USAGE_STATS_ENABLED="0")
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this chooses the loopback address.


def main() -> None:
    import ray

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
    with tempfile.TemporaryDirectory() as folder:
        keep_ray_to_this_machine(folder)
        main()
