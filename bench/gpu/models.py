"""Races the benchmark's models on a GPU against PyTorch. Unlike the kit, it needs the compiler there.

Each model has a process. They all compile at once, and then take turns to be timed.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

import tenfold
from bench.accuracy import TOLERANCE, WrongAnswer
from bench.engines import as_tuple
from bench.gpu.timing import Call, compiled, replayed, seconds_of, use_true_float32
from bench.weights import build_module
from bench.workloads import MODELS, WORKLOADS, Case


def error_of(outputs: Any, expected: Any) -> float:
    """The worst, as a share of its output's largest value. A NaN wins."""
    pairs = zip(map(torch.from_dlpack, as_tuple(outputs)), as_tuple(expected), strict=True)
    return float(torch.stack([(got - want).abs().max() / want.abs().max() for got, want in pairs]).max())


def prepare(name: str, options: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Call]]:
    """Compiles a model with each engine, and checks Tenfold's answer against PyTorch's in float32."""
    case, dtype = Case(name, batch=options.batch), getattr(torch, options.dtype)
    module = build_module(case.workload).cuda()
    tensors = [torch.from_numpy(x).cuda() for x in case.workload.feed(case.sizes).values()]
    expected = module(*tensors)
    tensors = [x.to(dtype) if x.is_floating_point() else x for x in tensors]

    exported = torch.export.export(module.to("cpu", dtype), tuple(x.cpu() for x in tensors))
    start = time.perf_counter()
    model = tenfold.compile(exported, target="cuda")
    result: dict[str, Any] = {"compile_seconds": time.perf_counter() - start}

    calls: dict[str, Call] = {"tenfold": partial(model, *tensors), "eager": partial(module.cuda(), *tensors)}
    # Later calls replay a graph. In 16 bits, the measure is how far PyTorch itself is from float32.
    result["error"] = float(torch.tensor([error_of(calls["tenfold"](), expected) for _ in range(3)]).max())
    if not result["error"] <= max(TOLERANCE, 3 * error_of(calls["eager"](), expected)):
        raise WrongAnswer(f"it is off by {result['error']:.1e} of its largest value")

    peers: dict[str, Callable[[], Call]] = {"eager, replayed": lambda: replayed(calls["eager"])}
    if not options.eager_only:
        peers["compiled, replayed"] = lambda: replayed(compiled(module, tensors))
    for peer, make in peers.items():
        try:
            calls[peer] = make()
        except Exception as problem:  # PyTorch's errors share no base class
            print(f"{name}: {peer} failed: {str(problem)[:200]}", file=sys.stderr)
    return result, calls


def race(name: str, options: argparse.Namespace, all_ready: Any, turn: Any) -> dict[str, Any]:
    use_true_float32()
    torch.set_num_threads(1)
    try:
        result, calls = prepare(name, options)
    except Exception as problem:  # one model's failure must not stop the others
        return {"failure": f"{type(problem).__name__}: {str(problem)[:300]}"}
    finally:
        all_ready.wait()
    with turn:
        result["seconds"] = {engine: seconds_of(call, options.seconds) for engine, call in calls.items()}
    ours, *theirs = result["seconds"].values()
    return result | {"ratio": min(theirs) / ours}


def describe(result: dict[str, Any]) -> str:
    if "failure" in result:
        return f"FAILED: {result['failure']}"
    times = "; ".join(f"{engine} {1e6 * seconds:,.0f} us" for engine, seconds in result["seconds"].items())
    return f"{result['ratio']:.2f}x; {times}; error {result['error']:.0e}; {result['compile_seconds']:.1f} s"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench.gpu.models", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=[model.name for model in MODELS], metavar="MODEL", help="as for `bench`")
    add("--dtype", choices=["float32", "float16", "bfloat16"], default="float32")
    add("--batch", type=int, help="the batch size of every model that has one")
    add("--seconds", type=float, default=0.1, help="how long to time each engine on each model")
    add("--eager-only", action="store_true", help="leave out torch.compile")
    add("--json", type=Path, metavar="FILE", help="also write every figure to FILE")
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    if unknown := sorted(set(options.names) - set(WORKLOADS)):
        parser.error(f"unknown model {unknown[0]}")
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device here")

    count, spawn = len(options.names), multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(count, spawn) as pool:
        each = partial(race, options=options, all_ready=manager.Barrier(count), turn=manager.Lock())
        results = dict(zip(options.names, pool.map(each, options.names), strict=True))

    print(f"{options.dtype} on {torch.cuda.get_device_name()}, beside PyTorch {torch.__version__}")
    for name, result in results.items():
        print(f"{name:16}{describe(result)}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if any("failure" in result for result in results.values()):
        sys.exit(1)
    print(f"{'geometric mean':16}{statistics.geometric_mean(x['ratio'] for x in results.values()):.2f}x")


if __name__ == "__main__":
    main()
