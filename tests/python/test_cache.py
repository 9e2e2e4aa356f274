"""The compile cache: what it tells apart, and what it survives."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenfold
from onnx_models import parse
from tenfold import te

PROGRAM = Path(tenfold.__file__).with_name("tenfold")
COMPILE = [PROGRAM, "compile", "model.onnx", "-o", "model.tenfold"]
RUN = [PROGRAM, "run", "model.onnx"]
X = np.ones(4, "float32")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENFOLD_CACHE_DIR", str(tmp_path / "cache"))
    model = parse("() => (float[2] y) { y = Neg(w) }", w=np.array([1, 2], "float32"))
    model.graph.node[0].name = "n" * 40_000  # For `limit_files`.
    onnx.save(model, "model.onnx")
    return tmp_path / "cache" / "compiled"


def entries(folder):
    """A file that is written again has another inode."""
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


def adding(amount, size=4):
    return parse(
        f"(float[n, {size}] x) => (float[n, {size}] y) {{ y = Add(x, w) }}",
        w=np.full(size, amount, "float32"),
    )


def check_run(**options):
    result = subprocess.run(RUN, capture_output=True, text=True, check=True, **options)
    assert (result.stdout, result.stderr) == ("y: float32[2] = [-1, -2]\n", "")


def test_is_private_and_serves_another_process(folder):
    tenfold.compile("model.onnx", threads=1)
    stored = entries(folder)
    assert (len(stored), folder.stat().st_mode & 0o777) == (1, 0o700)
    check_run()
    assert entries(folder) == stored


def test_holds_no_weights(folder):
    def weights(seed):
        return {name: np.random.default_rng(seed).random((256, 256), "float32") for name in ("w", "table")}

    text = "(int64[n] i) => (float[n, 256] y) { x = Gather(table, i) y = MatMul(x, w) }"
    for seed in (0, 1, 0, 1):
        w, table = weights(seed).values()
        model = tenfold.compile(parse(text, w=w, table=table), target=["x86-64-v2", "host"])
        np.testing.assert_allclose(model([3, 5]), table[[3, 5]] @ w, rtol=1e-5)
    assert [path.stat().st_size < w.nbytes // 4 for path in folder.iterdir()] == [True, True]


def test_tells_options_and_targets_apart(folder):
    choices = [
        {},
        {"dims": {"n": 2}},
        {"outputs": ["w"]},
        {"target": "x86-64-v2"},
        {"target": ["x86-64-v2", "host"]},
    ]
    for options in choices * 2:
        tenfold.compile(adding(1), **options)
    assert len(entries(folder)) == len(choices)


def test_sees_a_change_in_external_weights():
    onnx.save(adding(1, 4096), "model.onnx", save_as_external_data=True, location="weights")
    x = np.zeros((1, 4096), "float32")
    assert tenfold.compile("model.onnx")(x)[0, -1] == 1
    before = os.stat("weights")
    np.memmap("weights", "float32", "r+")[-1] = 7
    os.utime("weights", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tenfold.compile("model.onnx")(x)[0, -1] == 7


def test_sees_what_an_operator_expands_to(folder):
    for factor in [2, 3, 2]:

        @tenfold.custom_op("Scaled", domain="cache.test")
        def scaled(x):
            return x * factor  # noqa: B023

        x = te.placeholder((4,), "float32", name="x")
        assert tenfold.compile(tenfold.Graph([x], [scaled(x)]))(X)[0] == factor
    assert len(entries(folder)) == 2


def test_tells_schedules_apart(folder):
    def compile_with(factor, kind, attached):
        x = te.placeholder((te.dim("n"),), "float32", name="x")
        t = te.compute(x.shape, lambda i: x[i] + 1, name="t")
        y = te.compute(x.shape, lambda i: t[i] * 2, name="y")
        graph = tenfold.Graph([x], [y])
        s = te.Schedule(graph)
        outer, inner = s[y].split(s[y].axes[0], factor)
        getattr(s[y], kind)(inner)
        if attached:
            s[t].compute_at(s[y], outer)
        assert tenfold.compile(graph, schedule=s)(X)[0] == 4

    for choice in [
        (4, "unroll", False),
        (8, "unroll", False),
        (4, "vectorize", False),
        (4, "unroll", True),
    ] * 2:
        compile_with(*choice)
    assert len(entries(folder)) == 4


def test_another_build_of_the_compiler_gets_its_own_entries(folder, tmp_path):
    check_run()
    maps = Path("/proc/self/maps").read_text().split()
    for name in ["libtenfold.so", "libtenfold_runtime.so"]:
        library = shutil.copy(next(word for word in maps if word.endswith("/" + name)), tmp_path)
        with open(library, "r+b") as file:
            head = file.read(4096)
            at = head.index(b"\3\0\0\0GNU\0") + 8  # the build's id
            file.seek(at)
            file.write(bytes([head[at] ^ 1]))
        check_run(env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert len(entries(folder)) == 3


def test_dumping_runs_every_pass(tmp_path):
    tenfold.compile(adding(1))
    tenfold.compile(adding(1), dump_dir="dump")
    assert "unroll" in (tmp_path / "dump" / "times.txt").read_text()


def bulky(amount, size):
    """Its entry is a little over `size` bytes, since that holds the names of its inputs."""
    return parse(f"(float[4] x, float {'u' * size}) => (float[4] y) {{ y = Add(x, w) }}", w=X * amount)


def test_drops_what_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setenv("TENFOLD_CACHE_MB", "1")
    tenfold.compile(bulky(0, 300_000))
    favourite = entries(folder)
    for amount in range(1, 8):
        tenfold.compile(bulky(amount, 300_000))
        time.sleep(0.02)  # File times are coarse.
        tenfold.compile(bulky(0, 300_000))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 1 << 20
    tenfold.compile(bulky(0, 1_200_000))
    assert len(entries(folder)) == 3
    assert favourite.items() <= entries(folder).items()


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-100], lambda b: b[:-33] + b"?" + b[-32:]])
def test_a_damaged_entry_is_replaced(folder, damage):
    check_run()
    (entry,) = folder.iterdir()
    intact = entry.read_bytes()
    entry.write_bytes(damage(intact))
    check_run()
    assert entry.read_bytes() == intact


def test_processes_may_race(folder):
    racers = [subprocess.Popen(COMPILE) for _ in range(6)]
    assert [racer.wait() for racer in racers] == [0] * 6
    assert len(entries(folder)) == 1
    check_run()


def limit_files(action):
    """The code fits within this size, and an entry does not."""
    signal.signal(signal.SIGXFSZ, action)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (32_768, 32_768))


def test_a_full_disk_leaves_nothing(folder):
    check_run(preexec_fn=lambda: limit_files(signal.SIG_IGN))
    assert entries(folder) == {}


def test_a_kill_while_writing_does_no_harm(folder):
    assert subprocess.run(RUN, preexec_fn=lambda: limit_files(signal.SIG_DFL), check=False).returncode < 0
    (draft,) = entries(folder)
    assert "partial" in draft
    check_run()


def test_a_folder_that_cannot_be_made_or_that_others_can_reach_is_not_used(folder):
    check_run(env=os.environ | {"TENFOLD_CACHE_DIR": "model.onnx/cache"})
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    check_run()
    assert entries(folder) == {}


def test_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("TENFOLD_CACHE_MB", "0")
    check_run()
    assert not folder.exists()
    monkeypatch.setenv("TENFOLD_CACHE_MB", "lots")
    with pytest.raises(tenfold.InvalidModel, match="TENFOLD_CACHE_MB must be a number"):
        tenfold.compile("model.onnx")
