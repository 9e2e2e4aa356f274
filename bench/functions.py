"""Races `tenfold.jit` against NumPy and `jax.jit`, on ten typical functions. Each engine uses all cores."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import function_workloads, report
from bench.engines import Runner, as_tuple
from bench.race import Result, take_turns

SIZE = 1000
PEERS = {"NumPy": "numpy", "jax.jit": "jax"}

Function = Callable[..., Any]


def with_tenfold(function: Function, arguments: tuple[Any, ...]) -> Callable[[], Any]:
    import tenfold

    return partial(tenfold.jit(function), *arguments)


def with_numpy(function: Function, arguments: tuple[Any, ...]) -> Callable[[], Any]:
    return partial(function, *arguments)


def with_jax(function: Function, arguments: tuple[Any, ...]) -> Callable[[], Any]:
    """The same source on `jax.numpy`. Its arguments are JAX's own arrays already, and so is its result."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    vars(function_workloads)["np"] = jax.numpy
    jitted = jax.jit(immutable_heat_step if function is function_workloads.heat_step else function)
    placed = [jax.device_put(argument) for argument in arguments]
    return lambda: jitted(*placed).block_until_ready()


def immutable_heat_step(u: Any) -> Any:
    return u.at[1:-1, 1:-1].set(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))


ENGINES = {"Tenfold": with_tenfold, "NumPy": with_numpy, "jax.jit": with_jax}


def load(engine: str, function: Function, size: int, cache: str) -> Runner:
    os.environ["TENFOLD_CACHE_DIR"] = cache
    call = ENGINES[engine](function, function_workloads.workloads(size)[function])
    start = time.perf_counter()
    call()
    return Runner(call, as_tuple, time.perf_counter() - start)


def markdown(races: dict[str, dict[str, Result]], rounds: int) -> str:
    ratios = {
        peer: {
            name: theirs / ours
            for name, results in races.items()
            if (theirs := results[peer].seconds) and (ours := results["Tenfold"].seconds)
        }
        for peer in PEERS
    }
    rows = [
        {"name": name}
        | {engine: report.format_time(result) for engine, result in results.items()}
        | {f"vs {peer}": report.format_ratio(ratios[peer].get(name)) for peer in PEERS}
        for name, results in races.items()
    ]
    means = {
        peer: statistics.geometric_mean(each.values())
        for peer, each in ratios.items()
        if len(each) == len(races)
    }
    rows.append(
        {"name": "geometric mean"} | {f"vs {peer}": report.format_ratio(mean) for peer, mean in means.items()}
    )
    software = ", ".join(f"{package} {report.version(package)}" for package in PEERS.values())
    heading = (
        f"{report.hardware()}.\n{software}.\nMilliseconds a call, the median of {rounds} rounds; float32."
    )
    return f"{heading}\n\n{report.aligned(rows)}"


def main() -> int:
    functions = {function.__name__: function for function in function_workloads.workloads(2)}
    parser = argparse.ArgumentParser(prog="python -m bench.functions", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(functions)} (default: all)")
    parser.add_argument("--size", type=int, default=SIZE, help=f"the side of an array (default: {SIZE})")
    parser.add_argument("--rounds", type=int, default=21, help="turns that each engine takes (default: 21)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(functions):
        parser.error(f"unknown name '{unknown.pop()}'")

    races = {}
    for name in args.names or functions:
        function = functions[name]
        expected = np.asarray(function(*function_workloads.workloads(args.size)[function]))
        loaders = {engine: partial(load, engine, function, args.size) for engine in ENGINES}
        races[name] = take_turns(loaders, [expected], args.rounds)
    print(markdown(races, args.rounds))
    failures = [
        (name, engine, x.failure) for name, race in races.items() for engine, x in race.items() if x.failure
    ]
    for name, engine, failure in failures:
        print(f"- {name}, {engine}: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
