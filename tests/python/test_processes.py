"""Living in someone else's process: its forks, signals, descriptors, processors, float mode and exit."""

import ctypes
import os
import platform
import struct
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tenfold
from onnx_models import parse
from tenfold import ort, te

PRELUDE = """
import contextlib, os, signal, sys, threading, time
from pathlib import Path
import numpy as np, onnx.parser, tenfold

def parse(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18, "own": 1]> g ' + text)
def applying(formula):
    return parse("(float[n, n] x) => (float[n, n] y) { y = %s }" % formula)
def workers():
    found = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # A thread may end meanwhile.
            found += [int(task.name)] * ((task / "comm").read_text() == "tenfold\\n")
    return found
def start_workers(model):
    while len(workers()) < model.threads - 1:
        model(x)
def in_child(action):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if action() else 1)
    assert os.waitpid(child, 0)[1] == 0

square, x = applying("MatMul(x, x)"), np.ones((200, 200), "f")
"""

LOOP = """(int64 n, float[16] x) => (float[16] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[16] s) => (bool d, float[16] t) {
        d = Identity(c) t = %s(s) }> }"""
ENDLESS = {"n": np.array(1 << 60), "x": np.ones(16, "f")}


def run(script, **variables):
    command = [sys.executable, "-c", PRELUDE + script]
    environment = os.environ | {"TENFOLD_CACHE_MB": "0"} | variables
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    "action",
    [
        "model(x)",
        "model.inputs",
        "tenfold.compile(square)",
        "tenfold.interpret(square, {'x': x[:20, :20]})",
        "tenfold.Graph.from_onnx(applying('own.Slow(x)'))",
    ],
)
def test_python_exits_while_a_daemon_thread_works(action):
    run(f"""
model = tenfold.compile(square)
@tenfold.custom_op("Slow", domain="own")
def slow(x):
    time.sleep(0.001)
    return x
def serve():
    while True:
        {action}
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.2)""")


def test_a_child_compiles_whatever_other_threads_were_doing():
    run("""
lazy = tenfold.compile(parse("(float[2] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }"))
def compile_for_ever():
    while True:
        tenfold.compile(applying("Neg(x)"))
def specialize_for_ever():
    while True:
        lazy([1, 1], [0])
        lazy._variants = []
for work in (compile_for_ever, specialize_for_ever):
    threading.Thread(target=work, daemon=True).start()
for attempt in range(40):
    time.sleep(attempt / 4000)
    in_child(lambda: lazy([1, 2], [-1]) == 3)""")


def test_models_hold_no_descriptors():
    run("""
tenfold.compile(square)
before = os.listdir("/proc/self/fd")
first = tenfold.compile(applying("Neg(x)"))
assert os.listdir("/proc/self/fd") == before
os.closerange(3, 1024)
second, file = tenfold.compile(applying("Abs(x)")), open(os.devnull)
assert (first([[2]]), second([[2]])) == (-2, 2)
del first, second
file.read()""")


def test_a_debugger_is_not_sent_to_its_own_descriptors():
    """It opens each library by the name in the loader's list, perhaps long after the load."""

    class Library(ctypes.Structure):
        _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))

    names = []
    visit = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(Library), ctypes.c_size_t, ctypes.c_void_p)
    model = tenfold.compile(parse("(float x) => (float y) { y = Neg(x) }"))
    ctypes.CDLL(None).dl_iterate_phdr(
        visit(lambda found, *_: names.append(found[0].name.decode()) or 0), None
    )
    with open(os.devnull), open(os.devnull):
        assert names[-1].startswith(f"/proc/{os.readlink('/proc/self')}/")
        assert not os.path.exists(names[-1])
    assert model(1) == -1


def test_compiling_needs_no_temporary_folder(tmp_path):
    run("assert tenfold.compile(square)([[3]]) == 9", TMPDIR=str(tmp_path / "absent"))


def test_workers_take_no_signals_and_all_processors():
    script = """
def pinned():
    os.sched_setaffinity(0, {min(everywhere)})
    models.append(tenfold.compile(square))
    start_workers(models[0])
everywhere, models = os.sched_getaffinity(0), []
thread = threading.Thread(target=pinned)
thread.start(), thread.join()
for worker in workers():
    assert os.sched_getaffinity(worker) == everywhere
    status = dict(line.split(":", 1) for line in Path(f"/proc/self/task/{worker}/status").open())
    blocked = {number for number in range(1, 32) if int(status["SigBlk"], 16) >> number - 1 & 1}
    assert {signal.SIGINT, signal.SIGTERM, signal.SIGCHLD} <= blocked and signal.SIGSEGV not in blocked
print(models[0].threads)"""
    assert int(run(script)) == tenfold.compile(parse(LOOP % "Neg")).threads


def test_a_child_counts_its_own_processors():
    run("""
model, everywhere = tenfold.compile(square), os.sched_getaffinity(0)
start_workers(model)
threads = model.threads
def widened():
    os.sched_setaffinity(0, everywhere)
    start_workers(model)
    return model.threads == threads
def narrowed():
    os.sched_setaffinity(0, {min(everywhere)})
    assert (model(x) == 200).all() and (model.threads, workers()) == (1, [])
    in_child(widened)
    return True
in_child(narrowed)""")


@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_openmp_binding_the_main_thread_costs_no_processor(binding):
    script = """
import ctypes
everywhere = os.sched_getaffinity(0)
ctypes.CDLL("libgomp.so.1")
assert len(os.sched_getaffinity(0)) == 1
model = tenfold.compile(square)
start_workers(model)
assert all(os.sched_getaffinity(worker) == everywhere for worker in workers())
print(model.threads)"""
    assert int(run(script, **binding)) == tenfold.compile(parse(LOOP % "Neg")).threads


def test_the_workspace_of_a_huge_call_is_given_back():
    text = "(float[n, 8] x) => (y) { s = Gemm<transB=1>(x, x) p = CumSum(s, axis) y = ReduceMax(p) }"
    model = tenfold.compile(parse(text, axis=np.array(0)))

    def megabytes_after(*sizes):
        for size in sizes:
            assert model(np.ones((size, 8), "f")) == 8 * size
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20

    usual = megabytes_after(10)
    assert megabytes_after(6000) < usual + 20
    assert megabytes_after(6000) > usual + 100  # It is no longer unusual.
    assert megabytes_after(*[10] * 16) < usual + 20


@pytest.mark.parametrize(
    "call", ["model.run(feed)", "model.profile(feed)", "tenfold.interpret(source, feed)"]
)
def test_ctrl_c_ends_a_loop(call):
    run(f"""
source, feed = parse({LOOP % "Tanh"!r}), dict(n=1 << 60, x=[0] * 16)
model = tenfold.compile(source)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    {call}
except KeyboardInterrupt:
    sys.exit(model(2, [0] * 16).any().item())
sys.exit(1)""")


@pytest.mark.parametrize("body", ["Neg", "Identity"])
def test_terminate_ends_a_loop_on_any_thread(body):
    session, options, errors = (
        ort.InferenceSession(parse(LOOP % body).SerializeToString()),
        ort.RunOptions(),
        [],
    )

    def call():
        with pytest.raises(tenfold.Error, match="stopped") as caught:
            session.run(None, ENDLESS, options)
        errors.append(caught.value)

    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    thread.join(0.2)
    options.terminate = True
    thread.join(60)
    assert errors
    with pytest.raises(tenfold.Error, match="stopped"):
        session.run(None, ENDLESS | {"n": np.array(0)}, options)
    options.terminate = False
    assert (session.run(None, ENDLESS | {"n": np.array(2)}, options)[0] == 1).all()


def test_what_stop_raises_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        tenfold.compile(parse(LOOP % "Neg")).run(ENDLESS, stop=lambda: 1 // 0)


@pytest.fixture
def flushing():
    """Calls a function while this thread treats denormals as zeros."""
    library, usual = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(32)
    library.fegetenv(usual)
    flushed = ctypes.create_string_buffer(usual.raw)
    place, bits = (28, 0x8040) if platform.machine() == "x86_64" else (0, 1 << 24)
    struct.pack_into("I", flushed, place, struct.unpack_from("I", usual, place)[0] | bits)

    def call(function):
        library.fesetenv(flushed)
        try:
            result = function()
            assert sys.float_info.min / 2 == 0
            return result
        finally:
            library.fesetenv(usual)

    return call


def test_compiling_ignores_flush_to_zero(flushing, monkeypatch):
    monkeypatch.setenv("TENFOLD_CACHE_MB", "0")
    tiny, big = np.float32(1e-40), np.float32([2.0**100] * 4)
    text = """(float[4] x) => (a, b, c) { a = Mul(x, one) twice = Add(all, all) b = Mul(x, twice)
        negative = Neg(x) leaked = LeakyRelu<alpha=0.5>(negative) c = Mul(leaked, twice) }"""
    source = parse(text, one=np.array(tiny), all=np.full(4, tiny))
    text_of_graph, scaled = tenfold.Graph.from_onnx(source).to_json(), big * tiny

    def formula():
        x = te.placeholder((4,), "float32", name="x")
        y = te.compute((4,), lambda i: x[i] * 1e-40)
        return tenfold.Graph([x], [y, y * 2, -y])

    for make in (lambda: source, lambda: tenfold.Graph.from_json(text_of_graph), formula):
        compiled = flushing(lambda: tenfold.compile(make()))(big)  # noqa: B023
        interpreted = flushing(lambda: tenfold.interpret(make(), {"x": big}))  # noqa: B023
        for results in (compiled, list(interpreted.values())):
            np.testing.assert_array_equal(results, [scaled, 2 * scaled, -scaled])
