"""Times engines against each other on one case.

Idle thread pools spin, so each engine has its own process and only one works at a time. A machine's speed
drifts, so the engines take turns in short rounds, and only ratios within one race mean anything.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from bench.accuracy import WrongAnswer, check_outputs
from bench.engines import ENGINES, Runner, Settings, reference_outputs
from bench.workloads import Array, Case

ROUND_SECONDS = 0.08
SAMPLE_SECONDS = 0.001  # shorter calls are timed in groups, so that reading the clock costs nothing
WARM_UP_SECONDS = 0.3
PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
EXIT_SECONDS = 10.0

Check = Callable[[Sequence[Array], Sequence[Array]], float]
Loader = Callable[[str], Runner]  # Runs in the engine's own process, and gets an empty folder for a cache.


class EngineFailure(Exception):
    """An engine raised an error, or its process died."""


@dataclass
class Result:
    """One engine's part in a race. One that failed has no rounds."""

    rounds: list[float] = field(default_factory=list)  # seconds a call
    compile_seconds: float | None = None
    error: float | None = None  # as a share of the largest output
    failure: str | None = None

    @property
    def seconds(self) -> float | None:
        return statistics.median(self.rounds) if self.rounds else None


@dataclass(frozen=True)
class Race:
    case: Case
    settings: Settings
    results: dict[str, Result]


def race(
    case: Case,
    engines: Sequence[str],
    settings: Settings,
    rounds: int,
    check: Check = check_outputs,
) -> Race:
    """Checks each engine's outputs, then times those that are right. One's failure does not stop the rest."""
    loaders = {engine: partial(load_case, engine, case, settings) for engine in engines}
    return Race(case, settings, take_turns(loaders, reference_outputs(case, case.load_feed()), rounds, check))


def load_case(engine: str, case: Case, settings: Settings, cache: str) -> Runner:
    if variable := ENGINES[engine].cache_variable:
        os.environ[variable] = cache
    return ENGINES[engine].load(case, case.load_feed(), settings)


def take_turns(
    loaders: Mapping[str, Loader], expected: Sequence[Array], rounds: int, check: Check = check_outputs
) -> dict[str, Result]:
    engines = list(loaders)
    results = {engine: Result() for engine in engines}
    with ExitStack() as stack:
        workers = {}
        for engine, result in results.items():
            workers[engine] = stack.enter_context(start_worker(loaders[engine]))
            with recording_failure(result):
                result.compile_seconds, outputs = receive(workers[engine])
                result.error = check(outputs, expected)

        for number in range(rounds):
            first = number % len(engines)
            for engine in (*engines[first:], *engines[:first]):
                if results[engine].failure is None:
                    with recording_failure(results[engine]):
                        workers[engine].send(ROUND_SECONDS)
                        results[engine].rounds.append(receive(workers[engine]))
    return results


@contextmanager
def recording_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except (EngineFailure, WrongAnswer) as failure:
        result.failure = str(failure)
    except (EOFError, ConnectionError):
        result.failure = "its process died"
    if result.failure is not None:
        result.rounds.clear()


def receive(worker: Connection) -> Any:
    message = worker.recv()
    if isinstance(message, EngineFailure):
        raise message
    return message


@contextmanager
def start_worker(load: Loader) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory(prefix="tenfold-bench-") as cache:
        process = context.Process(target=serve, args=(theirs, load, cache))
        process.start()
        theirs.close()
        try:
            yield ours
        finally:
            ours.close()  # tells the worker to end
            process.join(EXIT_SECONDS)
            process.kill()
            process.join()


def serve(parent: Connection, load: Loader, cache: str) -> None:
    """A worker's life: reports the compile time and the outputs, then times a round on each request."""
    try:
        runner = load(cache)
        estimate = time_calls(runner.call, WARM_UP_SECONDS, group=1)
        group = max(1, int(SAMPLE_SECONDS / estimate))
        reply: object = (runner.compile_seconds, runner.outputs())
        while True:
            pause_until_idle()
            parent.send(reply)
            seconds = parent.recv()
            if estimate < seconds:
                runner.call()  # wakes the pool and refills the caches, which a long call does not notice
            reply = time_calls(runner.call, seconds, group)
    except (EOFError, ConnectionError):
        return
    except Exception as error:  # the engines' errors share no base class
        parent.send(EngineFailure(" ".join(f"{type(error).__name__}: {error}".split())))


def time_calls(call: Callable[[], object], seconds: float, group: int) -> float:
    """Calls for about `seconds`, reading the clock after each `group` calls, and gives the median call."""
    samples = []
    start = time.perf_counter()
    deadline = start + seconds
    while start < deadline:
        for _ in range(group):
            call()
        end = time.perf_counter()
        samples.append((end - start) / group)
        start = end
    return statistics.median(samples)


def pause_until_idle() -> None:
    """Sleeps until this process's threads stop spinning, which takes each engine a different time."""
    for _ in range(round(LONGEST_PAUSE_SECONDS / PAUSE_SECONDS)):
        before = time.process_time()
        time.sleep(PAUSE_SECONDS)
        if time.process_time() - before < PAUSE_SECONDS / 10:
            return
