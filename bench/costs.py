"""What a race does not show: `python -m bench.costs [NAME]...`"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import tenfold
from bench.accuracy import check_outputs
from bench.cache import export_cases
from bench.engines import Settings, as_tuple, load_onnxruntime, load_tenfold
from bench.race import time_calls
from bench.workloads import MODELS, TRAINED, Array, Case
from tenfold import Graph, Tensor, ops, te

THREADS = 2
rng = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def exported(*cases: Case) -> list[Case]:
    failed = export_cases([case for case in cases if not case.is_cached()])
    return [case for case in cases if case not in failed]


def race_calls(functions: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Models of one process share a pool, so they need no processes of their own to take turns."""
    times = [[time_calls(function, 0.05, group=1) for function in functions] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def calls() -> Iterator[str]:
    """The cost of a call from Python, on a model of one operator."""
    x = te.placeholder((16,), "float32", name="x")
    model, array = tenfold.compile(Graph([x], [ops.relu(x)])), normal(16)
    for name, call in {
        "model(x)": partial(model, array),
        "model.run": partial(model.run, {"x": array}),
    }.items():
        yield f"{name}: {time_calls(call, 0.3, group=1000) * 1e6:.2f} us"


def formulas() -> Iterator[str]:
    """A matrix product and a convolution as a user writes them, against the built-in direct forms."""
    a, image = te.placeholder((128, 768), "float32", name="a"), te.placeholder((1, 64, 56, 56), name="image")
    b, weight, bias = (ops.asarray(normal(*shape)) for shape in [(768, 768), (96, 64, 3, 3), (768,)])
    k, c, ky, kx = map(te.reduce_axis, (768, 64, 3, 3))
    product = te.compute((128, 768), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k, init=bias[j]))
    convolution = te.compute(
        (1, 96, 56, 56),
        lambda n, o, y, x: te.sum(
            te.padded(image, (n, c, y + ky - 1, x + kx - 1)) * weight[o, c, ky, kx],
            axis=[c, ky, kx],
            init=bias[o],
        ),
    )
    pairs = {
        "matmul": (a, product, ops.matmul(a, b, bias)),
        "conv": (image, convolution, ops.conv(image, weight, bias[:96], pads=[1] * 4)),
    }
    for name, (x, *results) in pairs.items():
        array = normal(*map(int, x.shape))
        models = [
            tenfold.compile(Graph([x], [y]), threads=THREADS, expansions={"conv": "direct"}) for y in results
        ]
        check_outputs([models[0](array)], [models[1](array)])
        written, built_in = race_calls([partial(model, array) for model in models], rounds=21)
        yield f"{name}: {written * 1e3:.3f} ms as a formula, {built_in * 1e3:.3f} ms built in"


def compiling() -> Iterator[str]:
    """The time to compile ever deeper stacks of transformer layers."""

    def layer(x: Tensor) -> Tensor:
        def project(x: Tensor, width: int) -> Tensor:
            return ops.matmul(x, normal(int(x.shape[-1]), width), normal(width))

        q, k, v = (project(x, 128).reshape(-1, 4, 32).transpose(1, 0, 2) for _ in range(3))
        heads = ops.softmax(q @ k.transpose(0, 2, 1)) @ v
        x = ops.layer_norm(x + project(heads.transpose(1, 0, 2).reshape(-1, 128), 128))
        return ops.layer_norm(x + project(ops.gelu(project(x, 512)), 128))

    for depth in (12, 120, 1200):
        x = y = te.placeholder((te.dim("sequence"), 128), "float32", name="x")
        for _ in range(depth):
            y = layer(y)
        graph = Graph([x], [y])
        start = time.perf_counter()
        tenfold.compile(graph)
        yield f"{depth} layers, {len(graph.nodes)} nodes: {time.perf_counter() - start:.2f} s"


def variants() -> Iterator[str]:
    """The time with dynamic shapes, and with the target x86-64-v3, over that of the usual build."""
    ratios = []
    for workload in MODELS:
        fixed, dynamic = exported(Case(workload.name), Case(workload.name, dynamic=True))
        builds = [(fixed, "host"), (dynamic, "host"), (fixed, "x86-64-v3")]
        runners = [
            load_tenfold(case, fixed.load_feed(), Settings(THREADS, target)) for case, target in builds
        ]
        usual, *others = race_calls([runner.call for runner in runners], rounds=11)
        ratios.append([seconds / usual for seconds in others])
        yield "{}: {:.2f} dynamic, {:.2f} for x86-64-v3; dynamic compiles in {:.1f} s".format(
            workload.name, *ratios[-1], runners[1].compile_seconds
        )
    yield "geometric mean: {:.2f}, {:.2f}".format(*map(statistics.geometric_mean, zip(*ratios, strict=True)))


def limits() -> Iterator[str]:
    """The share of each model's time that its kernels would need at their limits, by `tenfold bench`."""
    with tempfile.TemporaryDirectory() as folder:
        for case in exported(*(Case(workload.name) for workload in MODELS)):
            command = [sys.executable, "-m", "tenfold", "bench", str(case.model_path), "--profile", "--json"]
            command += ["--threads", str(THREADS), "--seconds", "0.5"]
            for number, (name, array) in enumerate(case.load_feed().items()):
                np.save(path := Path(folder, f"{number}.npy"), array)
                command += ["--input", f"{name}={path}"]
            report = json.loads(subprocess.check_output(command))
            flops, bytes_ = (report["limits"][f"{kind}_per_second"] for kind in ("flops", "bytes"))
            steps = report["profile"]
            least = sum(min(max(x["flops"] / flops, x["bytes"] / bytes_), x["seconds"]) for x in steps)
            share = least / sum(x["seconds"] for x in steps)
            yield f"{case.name}: {share:.0%}, of {flops / 1e9:.0f} GFLOP/s and {bytes_ / 1e9:.0f} GB/s"


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_growth(case: Case, artifact: Path | None) -> int:
    """Runs in a process of its own. Without an artifact it measures ONNX Runtime."""
    import onnxruntime  # noqa: F401  Its code is no part of what a model takes.

    feed, load = case.load_feed(), tenfold.load
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = status_bytes("VmRSS")
    if artifact is None:
        call = load_onnxruntime(case, feed, Settings(THREADS)).call
    else:
        call = partial(load(artifact, threads=THREADS).run, feed)
    for _ in range(5):
        call()
    return status_bytes("VmHWM") - before


def memory() -> Iterator[str]:
    """The peak resident memory of loading a model and calling it."""
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        for case in exported(*(Case(workload.name) for workload in MODELS)):
            artifact = Path(folder, "model.tenfold")
            tenfold.compile(case.model_path).save(artifact)
            ours, theirs = (pool.submit(peak_growth, case, path).result() / 1e6 for path in (artifact, None))
            size = artifact.stat().st_size / 1e6
            yield f"{case.name}: {ours:.0f} MB (artifact {size:.0f} MB); ONNX Runtime {theirs:.0f} MB"


def accuracy() -> Iterator[str]:
    """The worst error against PyTorch in float64, as a share of the largest output."""
    import torch

    from bench.weights import build_module

    for case in exported(*(Case(workload.name) for workload in (*MODELS, *TRAINED))):
        feed = case.load_feed()
        wide = (torch.from_numpy(x.astype(np.float64) if x.dtype == np.float32 else x) for x in feed.values())
        expected = [y.numpy() for y in as_tuple(build_module(case.workload).double()(*wide))]
        actual = [y.astype(np.float64) for y in tenfold.compile(case.model_path).run(feed).values()]
        yield f"{case.name}: {check_outputs(actual, expected):.1e}"


MEASURES: dict[str, Callable[[], Iterator[str]]] = {
    measure.__name__: measure for measure in (calls, formulas, compiling, variants, limits, memory, accuracy)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.costs", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MEASURES)} (default: all)")
    names = parser.parse_args().names or MEASURES
    if unknown := set(names) - set(MEASURES):
        parser.error(f"cannot measure {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENFOLD_CACHE_DIR"] = cache
        for name in names:
            print(MEASURES[name].__doc__)
            for line in MEASURES[name]():
                print(f"- {line}", flush=True)


if __name__ == "__main__":
    main()
