"""How calls on a GPU are timed, and PyTorch's ways to run a module there."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Call = Callable[[], Any]


def use_true_float32() -> None:
    """PyTorch at its best, but without TF32, which keeps 10 bits of each factor."""
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def wait() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def seconds_of(call: Call, budget: float, in_a_row: int = 1) -> float:
    """The median. The host waits for the device after so many calls in a row."""
    times: list[float] = []
    warm_up = 3
    while len(times) < warm_up + 3 or sum(times[warm_up:]) * in_a_row < budget:
        wait()
        start = time.perf_counter()
        for _ in range(in_a_row):
            call()
        wait()
        times.append((time.perf_counter() - start) / in_a_row)
    return statistics.median(times[warm_up:])


def replayed(call: Call) -> Call:
    """The kernels of a call as one CUDA graph. It keeps the addresses, so it does less than a real call."""
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    replay: Call = graph.replay
    return replay


def compiled(module: Any, tensors: Sequence[Any]) -> Call:
    torch.compiler.reset()
    return partial(torch.compile(module, dynamic=False), *tensors)
