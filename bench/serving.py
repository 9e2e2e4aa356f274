"""Starting up, and sharing cores: `python -m bench.serving [workload]...`"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tenfold
from bench.costs import THREADS, exported
from bench.engines import Settings, load_onnxruntime
from bench.workloads import Case


def start_times(case: Case, artifact: Path) -> list[float]:
    """Runs in a new process: the seconds to load, to compile from the cache, and to create a session."""
    load, compile_model, start = tenfold.load, tenfold.compile, time.perf_counter()
    load(artifact)
    loaded = time.perf_counter()
    compile_model(case.model_path)
    compiled = time.perf_counter()
    return [loaded - start, compiled - loaded, load_onnxruntime(case, {}, Settings(THREADS)).compile_seconds]


def calls_per_second(case: Case, artifact: Path, start: float) -> float:
    """Calls the model for one second from the time `start`."""
    model, feed, calls = tenfold.load(artifact), case.load_feed(), 0
    while (now := time.time()) < start:
        model.run(feed)
    while time.time() < now + 1:
        model.run(feed)
        calls += 1
    return calls / (time.time() - now)


def idle_spinning(case: Case, artifact: Path) -> float:
    """The processor seconds that the pool's worker uses after a call, until it sleeps."""
    model, feed, times = tenfold.load(artifact, threads=2), case.load_feed(), []
    model.run(feed)
    (worker,) = (
        task for task in Path("/proc/self/task").iterdir() if (task / "comm").read_text() == "tenfold\n"
    )
    clock = ~int(worker.name) << 3 | 6  # Linux's number for a thread's clock. The process's lags by a tick.
    for _ in range(11):
        model.run(feed)
        before = time.clock_gettime(clock)
        time.sleep(0.02)
        times.append(time.clock_gettime(clock) - before)
    return statistics.median(times)


def measure(case: Case, folder: Path) -> str:
    artifact = folder / "model.tenfold"
    tenfold.compile(case.model_path).save(artifact)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rounds = [pool.submit(start_times, case, artifact).result() for _ in range(3)]
        spinning = pool.submit(idle_spinning, case, artifact).result()
        alone, shared = (
            sum(pool.map(calls_per_second, [case] * n, [artifact] * n, [time.time() + 1.5] * n))
            for n in (1, 2)
        )
    load, warm, session = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
    return (
        f"{case.name}: load {load:.1f} ms, warm compile {warm:.0f} ms, ONNX Runtime {session:.0f} ms; "
        f"{alone:.0f} calls/s from one process, {shared:.0f} from two together; "
        f"an idle worker spins for {spinning * 1e3:.2f} ms"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TENFOLD_CACHE_DIR"] = folder
        for case in exported(*map(Case, sys.argv[1:] or ["resnet50", "minilm", "mobilenet_v2"])):
            print(measure(case, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
