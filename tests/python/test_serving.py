"""What a service relies on: one file for many machines, pickling, flat memory, limits, and Ctrl-C."""

import os
import pickle
import pty
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import small_model
import tenfold
from onnx_models import parse
from small_model import check, feed

PROGRAM = Path(tenfold.__file__).with_name("tenfold")


def python(script, *args, **options):
    return subprocess.check_output([sys.executable, "-c", script, *args], text=True, **options).strip()


def test_loading_picks_the_best_target_of_a_list():
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor lacks AVX2")
    model = tenfold.compile(small_model.parse(), target=["x86-64-v2", "neoverse-n1", "x86-64-v3"])
    assert model.target == "x86-64-v3"
    check(model.run(feed()), feed())


def test_code_for_another_processor_is_refused():
    with pytest.raises(tenfold.Unsupported, match=r"needs an aarch64 processor.*a list of targets"):
        tenfold.compile(small_model.parse(), target="neoverse-n1")


def test_pickles_into_a_process_without_the_compiler(tmp_path):
    model = tenfold.compile(small_model.parse(), threads=1)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.threads == 1
    check(copy.run(feed()), feed())
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    script = """import pickle, sys
model = pickle.load(open(sys.argv[1], 'rb'))
print(model.inputs[0].name, 'libtenfold.so' in open('/proc/self/maps').read())"""
    assert python(script, tmp_path / "model.pickle") == "x False"


def test_the_pool_follows_the_affinity_mask(tmp_path):
    tenfold.compile(small_model.parse()).save(tmp_path / "model.tenfold")
    one = {min(os.sched_getaffinity(0))}
    script = "import sys, tenfold; print(tenfold.load(sys.argv[1]).threads)"
    assert python(script, tmp_path / "model.tenfold", preexec_fn=lambda: os.sched_setaffinity(0, one)) == "1"


def test_memory_stays_flat():
    text = """(float[rows, width] x, int64[count] ids) => (float[count, width] y) {
        e = Softmax(x)
        y = Gather(e, ids)
    }"""
    model = tenfold.compile(parse(text))
    table, ids = np.ones((64, 64), "float32"), np.arange(64)
    random = np.random.default_rng(0)

    def resident_after(calls):
        failures = 0
        for rows, width, count in random.integers(0, 64, (calls, 3)).tolist():
            try:
                model(table[:rows, :width], ids[: count // 4])
            except tenfold.InvalidInput:
                failures += 1
        assert calls // 20 < failures < calls // 2
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    warm = resident_after(10_000)
    assert max(resident_after(10_000) for _ in range(10)) - warm < 1 << 20


@pytest.mark.parametrize("ending", ["y = Identity(square)", "t = MatMul(square, square) \n y = ReduceMax(t)"])
def test_a_size_that_overflows_or_cannot_be_met_fails_its_call(ending):
    """An empty input can have any width."""
    model = tenfold.compile(
        parse(f"(float[n, k] x) => (float[a, b] y) {{ square = Gemm<transB = 1>(x, x) \n {ending} }}")
    )
    for size in [1 << 22, 1 << 31, 1 << 32, (1 << 32) + 1, 1 << 60]:
        with pytest.raises((tenfold.InvalidInput, tenfold.Unsupported), match=r"too large|out of memory"):
            model(np.empty((size, 0), "float32"))
    assert model(np.ones((1, 1), "float32")) == 1


@pytest.mark.parametrize("size", [1 << 31, 1 << 32, 1 << 62])
def test_a_fixed_size_that_overflows_is_refused(size):
    model = parse("(float x) => (float[a, b] y) { y = Expand(x, shape) }", shape=np.array([size, size]))
    with pytest.raises(tenfold.Error, match="too large") as caught:
        tenfold.compile(model)(np.float32(1))
    assert caught.type is not tenfold.InternalError


def test_the_stack_does_not_grow_with_a_chain(tmp_path):
    """A tenth of the usual stack must hold a tenth of 100,000 nodes."""
    kinds = ["Neg", "Abs", "Transpose", "Relu"] * 2500
    nodes = "\n".join(f"x{i + 1} = {kind}(x{i})" for i, kind in enumerate(kinds))
    onnx.save(
        parse(f"(float[2, 3] x0) => (float[2, 3] x{len(kinds)}) {{ {nodes} }}"), tmp_path / "chain.onnx"
    )
    limit = (8 << 20) // 10
    subprocess.run(
        [PROGRAM, "check", tmp_path / "chain.onnx"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (limit, limit)),
        check=True,
    )


def test_a_chain_of_100_000_nodes_is_imported_printed_and_interpreted():
    nodes = "\n".join(f"x{i + 1} = Add(x{i}, x0)" for i in range(100_000))
    graph = tenfold.Graph.from_onnx(parse(f"(int32[n] x0) => (x100000) {{ {nodes} }}"))
    assert str(graph).count("add(") == 100_000
    assert tenfold.interpret(graph, {"x0": np.int32([2])})["x100000"].tolist() == [200_002]


def test_a_rank_or_a_depth_over_its_limit_is_refused():
    with pytest.raises(tenfold.Unsupported, match="rank 33 is over the limit of 32"):
        tenfold.compile(parse("(float x) => (y) { y = Unsqueeze(x, axes) }", axes=np.arange(33)))
    value = tenfold.te.placeholder((1,), name="x")[0]
    with pytest.raises(tenfold.Unsupported, match="nested more than 2000 deep"):
        for _ in range(2001):
            value = value * value


def slow_model(path):
    """Each layer has a shape of its own, and so a kernel of its own."""
    layers = 3000
    nodes = "\n".join(f"m{i} = MatMul(x{i}, w{i})\n x{i + 1} = Erf(m{i})" for i in range(layers))
    inputs = ", ".join(f"float[{i + 9}, {i + 10}] w{i}" for i in range(layers))
    onnx.save(parse(f"(float[n, 9] x0, {inputs}) => (float[n, m] x{layers}) {{ {nodes} }}"), path)
    return path


@pytest.mark.parametrize(
    "command",
    [[PROGRAM, "bench"], [sys.executable, "-c", "import sys, tenfold; tenfold.compile(sys.argv[1])"]],
    ids=["program", "python"],
)
def test_a_long_compile_shows_progress_and_stops_on_ctrl_c(tmp_path, command):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*command, slow_model(tmp_path / "slow.onnx")],
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
    os.close(screen)
    assert b"tenfold: compiling for" in shown
    assert process.returncode == -signal.SIGINT
