"""Builds Tenfold's runtime, checks each model's output, and times it beside PyTorch without TF32.

It exits with 1 if an answer is wrong or a model fails, and writes all figures to results.json in the kit.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.accuracy import TOLERANCE, WrongAnswer, check_outputs
from bench.gpu.build import build_runtime
from bench.gpu.cases import Case, cases, samples
from bench.gpu.timing import DEVICE, Call, seconds_of, use_true_float32

KIT = Path(__file__).resolve().parents[2]
GOALS = {
    "memory": (0.85, "of a copy's bandwidth"),
    "flops": (0.8, "of PyTorch's matmul"),
    "tensor cores": (0.7, "of PyTorch's matmul"),
    "latency": (2.0, "times eager PyTorch"),
}


def seconds_for(call: Call, case: Case, budget: float) -> float:
    """A model is waited for after each call, and a kernel after 20, to hide its launch."""
    return seconds_of(call, budget, in_a_row=1 if case.bound == "latency" else 20)


def peers(module: Any, case: Case, compiles: bool) -> dict[str, Any]:
    found = {"eager": module}
    if compiles:
        torch.compiler.reset()
        found["torch.compile"] = torch.compile(module, dynamic=False)
    if compiles and DEVICE == "cuda" and case.bound == "latency":
        found["with graphs"] = torch.compile(module, dynamic=False, mode="reduce-overhead")
    return found


def measure(model: Any, case: Case, stored: dict[str, Any], options: argparse.Namespace) -> dict[str, Any]:
    inputs, module = case.inputs(), case.module().to(DEVICE)
    tensors = [torch.from_numpy(x).to(DEVICE) for x in inputs]
    # OpenCL takes and gives arrays on the host, so its times include the copies.
    ours = partial(model, *(tensors if model.target.startswith("cuda") else inputs))
    expected = module(*tensors).cpu().numpy()
    # Two sums that agree in float32 may still be rounded to neighbouring halves.
    error, tolerance = 0.0, max(TOLERANCE, float(np.finfo(case.dtype).eps))
    for _ in range(3):  # Later calls replay a graph.
        output = torch.from_dlpack(ours()).cpu().numpy()
        sampled = check_outputs(list(samples([output, *inputs]).values()), list(stored.values()), tolerance)
        error = max(error, sampled, check_outputs([output], [expected], tolerance))

    seconds = {"tenfold": seconds_for(ours, case, options.seconds)}
    for name, peer in peers(module, case, not options.eager_only).items():
        try:
            seconds[name] = seconds_for(partial(peer, *tensors), case, options.seconds)
        except Exception as problem:  # Inductor's errors share no base class
            print(f"{name} failed: {problem}", file=sys.stderr)
    ideal = seconds["eager"]
    if case.bound == "memory":
        copy = seconds_for(partial(torch.empty_like(tensors[0]).copy_, tensors[0]), case, options.seconds)
        ideal = copy * sum(x.nbytes for x in [*inputs, expected]) / (2 * inputs[0].nbytes)
    steps = model.profile({spec.name: x for spec, x in zip(model.inputs, inputs, strict=True)})
    kernels = [(step.name, step.seconds) for step in steps]
    return {"error": error, "seconds": seconds, "score": ideal / seconds["tenfold"], "kernels": kernels}


def describe(result: dict[str, Any], case: Case) -> str:
    goal, unit = GOALS[case.bound]
    times = ", ".join(f"{name} {1e6 * seconds:,.0f} us" for name, seconds in result["seconds"].items())
    verdict = "meets" if result["score"] >= goal else "misses"
    return f"error {result['error']:.0e}; {result['score']:.2f} {unit}, which {verdict} {goal}; {times}"


def main() -> None:
    parser = argparse.ArgumentParser("python tenfold-gpu", description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="how long to time each engine on each case"
    )
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    about = json.loads((KIT / "kit.json").read_text())
    if about["target"].startswith("cuda") and DEVICE != "cuda":
        sys.exit(f"the kit is for {about['target']}, and PyTorch finds no CUDA device here")

    print("building the runtime", file=sys.stderr)
    sys.path.insert(0, str(build_runtime(KIT / "source")))
    import tenfold

    use_true_float32()
    machine = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    print(f"Tenfold for {about['target']}, and PyTorch {torch.__version__} on {machine}")

    results: dict[str, Any] = {}
    for name in about["cases"]:
        case = cases(about["small"])[name]
        try:
            model = tenfold.load(KIT / f"models/{name}.tenfold")
            results[name] = measure(model, case, dict(np.load(KIT / f"models/{name}.npz")), options)
            print(f"{name:16}{describe(results[name], case)}", flush=True)
        except (WrongAnswer, tenfold.Error) as problem:
            results[name] = {"failure": str(problem)}
            print(f"{name:16}FAILED: {problem}", flush=True)
        report = {**about, "machine": machine, "torch": torch.__version__, "results": results}
        (KIT / "results.json").write_text(json.dumps(report, indent=1))
    sys.exit(any("failure" in result for result in results.values()))
