"""Each engine at its best documented settings, in float32, through its Python API.

An engine is imported when it is loaded, so a process holds only the one that it runs.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.workloads import Array, Case, Feed


@dataclass(frozen=True)
class Settings:
    threads: int
    target: str = "host"  # Tenfold's alone: the peers always use all that the processor has
    by_name: bool = False  # Tenfold builds a kernel from `tenfold.ops`, and does not read its ONNX file


@dataclass(frozen=True)
class Runner:
    """A compiled model bound to its inputs. Only `call` is timed."""

    call: Callable[[], Any]
    unpack: Callable[[Any], Iterable[Any]]
    compile_seconds: float

    def outputs(self) -> list[Array]:
        return [np.asarray(output) for output in self.unpack(self.call())]


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def load_tenfold(case: Case, feed: Feed, settings: Settings) -> Runner:
    import tenfold

    source: str | tenfold.Graph = str(case.model_path)
    if settings.by_name:
        from bench.kernels import kernel_graph

        source = kernel_graph(case, feed)
    start = time.perf_counter()
    model = tenfold.compile(source, target=settings.target, threads=settings.threads)
    seconds = time.perf_counter() - start
    return Runner(partial(model, *(feed[x.name] for x in model.inputs)), as_tuple, seconds)


def load_onnxruntime(case: Case, feed: Feed, settings: Settings) -> Runner:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3  # errors only
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(str(case.model_path), options, ["CPUExecutionProvider"])
    seconds = time.perf_counter() - start
    names = [output.name for output in session.get_outputs()]
    return Runner(partial(session.run, names, feed), list, seconds)


def load_openvino(case: Case, feed: Feed, settings: Settings) -> Runner:
    # The optional model converter sends telemetry as it is imported; this entry makes that import fail.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": settings.threads,
    }
    start = time.perf_counter()
    request = openvino.Core().compile_model(str(case.model_path), "CPU", config).create_infer_request()
    seconds = time.perf_counter() - start
    call = partial(request.infer, feed, share_inputs=True, share_outputs=True)
    return Runner(call, lambda result: result.to_tuple(), seconds)


def load_module(case: Case, feed: Feed, settings: Settings, **how: Any) -> Runner:
    """`torch.compile` of the module that the ONNX file came from. Compiling counts until the first result."""
    import torch

    from bench.weights import build_module

    module = build_module(case.workload)
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    inputs = [torch.from_numpy(array) for array in feed.values()]
    start = time.perf_counter()
    call = partial(torch.compile(module, dynamic=case.dynamic, **how), *inputs)
    call()
    return Runner(call, as_tuple, time.perf_counter() - start)


def load_inductor(case: Case, feed: Feed, settings: Settings) -> Runner:
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"  # an option of torch.compile would come after tracing
    return load_module(case, feed, settings)


def load_tenfold_torch(case: Case, feed: Feed, settings: Settings) -> Runner:
    options = {"fallback": False, "target": settings.target}
    return load_module(case, feed, settings, backend="tenfold", fullgraph=True, options=options)


@dataclass(frozen=True)
class Engine:
    title: str
    package: str
    load: Callable[[Case, Feed, Settings], Runner]
    cache_variable: str | None = None  # names the folder of a compile cache, which a race starts empty


ENGINES = {
    "tenfold": Engine("Tenfold", "tenfold", load_tenfold, "TENFOLD_CACHE_DIR"),
    "tenfold-torch": Engine("Tenfold in PyTorch", "tenfold", load_tenfold_torch, "TENFOLD_CACHE_DIR"),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", load_onnxruntime),
    "openvino": Engine("OpenVINO", "openvino", load_openvino),
    "inductor": Engine("Inductor", "torch", load_inductor, "TORCHINDUCTOR_CACHE_DIR"),
}
PEERS = [name for name in ENGINES if not name.startswith("tenfold")]


def reference_outputs(case: Case, feed: Feed) -> list[Array]:
    """Runs ONNX Runtime on one thread: on more, its scatters lose updates to duplicate indices."""
    return load_onnxruntime(case, feed, Settings(threads=1)).outputs()
