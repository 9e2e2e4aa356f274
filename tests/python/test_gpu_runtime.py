"""A model on a device, with arrays on the host. These run on OpenCL, and test_cuda.py runs them on CUDA."""

import os
import pickle
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import small_model
import tenfold
from formula_runs import assert_same, floats, whole
from gpus import GPU
from tenfold import ops, te

TARGET = "cuda" if "MOCK_CUDA_GPUS" in os.environ else GPU
pytestmark = [pytest.mark.gpu, *([pytest.mark.usefixtures("opencl")] if TARGET == "opencl" else [])]


def on_both(source):
    return tenfold.compile(source, target=TARGET), tenfold.compile(source)


def failure_of(model, *inputs):
    with pytest.raises(tenfold.InvalidInput) as caught:
        model(*inputs)
    return str(caught.value)


@pytest.fixture(scope="module")
def small():
    return tenfold.compile(small_model.parse(), target=TARGET)


@pytest.fixture(scope="module")
def lookups():
    """Each of three lookups takes its indices from the one before."""
    table, ids = te.placeholder(("n",), "int64", "table"), te.placeholder(("m",), "int64", "ids")
    first = te.compute(ids.shape, lambda i: table[ids[i]], name="first")
    size = ops.sum(ops.take(table, first))
    return on_both(tenfold.Graph([table, ids], [first, ops.nonzero(ops.take(table, first) > size)]))


def test_sizes_strides_and_defaults(small):
    for batch in (4, 0, 1, 300, 4, 4):
        feed = small_model.feed(batch)
        small_model.check(small.run(feed), feed)
    feed |= {"x": np.asfortranarray(feed["x"]), "scale": np.array([3, 5], "float32")}
    small_model.check(small.run(feed), feed)
    assert "'batch' is 4 in input 'x'" in failure_of(small, feed["x"], feed["shift"][:2])


def test_saving_and_pickling(small, tmp_path):
    small.save(tmp_path / "model.tenfold")
    for model in tenfold.load(tmp_path / "model.tenfold"), pickle.loads(pickle.dumps(small)):
        assert model.target == {"cuda": "cuda-sm90"}.get(TARGET, TARGET)
        small_model.check(model.run(small_model.feed()), small_model.feed())
    with pytest.raises(tenfold.Unsupported, match=r"there is no (OpenCL|CUDA) device 99"):
        tenfold.load(tmp_path / "model.tenfold", device=99)


def test_profile(small):
    steps = small.profile(small_model.feed())
    assert sum(step.flops for step in steps) == 4 * 2 * (2 * 3 + 2)
    assert all(step.seconds > 0 and step.sources for step in steps)


def test_a_bad_index_fails_that_call_as_on_the_cpu(lookups):
    ours, cpu = lookups
    table = np.array([2, 0, 1 << 40, 1])
    for ids in [1, 3], [1, 4], [3, 1], [1, 0, 2], [1, -1], [3, 3]:
        if set(ids) <= {1, 3}:
            assert_same(ours(table, ids), cpu(table, ids))
        else:
            assert failure_of(ours, table, ids) == failure_of(cpu, table, ids)
    assert failure_of(ours, table[:0], [0]) == failure_of(cpu, table[:0], [0])


def test_a_bad_index_among_threads_that_wait_for_each_other():
    table, ids = te.placeholder(("n", 4096), "float32", "table"), te.placeholder((3, 2000), "int64", "ids")
    k, j = te.reduce_axis(2000), te.reduce_axis(2000)
    sums = te.compute((3,), lambda i: te.sum(table[ids[i, k], 4000], axis=k), name="sums")
    again = te.compute((3,), lambda i: te.max(table[ids[i, j], 7] + sums[i], axis=j), name="again")
    graph = tenfold.Graph([table, ids], [again])
    assert "allreduce" in tenfold.emit(graph, "loops", target="opencl")
    ours, cpu = on_both(graph)
    data, good = whole(2, 4096), np.arange(6000).reshape(3, 2000) % 2
    bad = good.copy()
    bad[1, 1234] = 1 << 50
    for inputs in (data[:0], 0 * good), (data, bad):
        assert failure_of(ours, *inputs) == failure_of(cpu, *inputs)
    assert_same(ours(data, good), cpu(data, good))


def test_calls_at_once_keep_their_results_and_failures_apart(lookups):
    ours, _ = lookups

    def work(n):
        table = np.arange(n)[::-1]
        for _ in range(10):
            assert_same(ours(table, np.arange(n))[0], table)
            assert f"index {n} is outside" in failure_of(ours, table, [0, n])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(3, 11)))


def test_control_flow_reads_conditions_and_sizes_back():
    ours, cpu = on_both(
        small_model.parse("""flow (float[n] x, float limit) => (float[?] y, float[?] sums) {
            go = Constant <value = bool {1}> ()
            grown, sums = Loop ("", go, x) <body = b (int64 i, bool c, float[?] s) => (more, next, total) {
                half = Sqrt (s)
                next = Concat <axis = 0> (s, half)
                total = ReduceSum <keepdims = 0> (next)
                more = Less (total, limit)
            }>
            first = ReduceMax <keepdims = 0> (x)
            large = Greater (first, limit)
            y = If (large) <
                then_branch = t () => (u) { u = Neg (x) },
                else_branch = e () => (v) { v = Identity (grown) }
            >
        }""")
    )
    for limit in 2, 100, 5000, 100:
        x = np.array([1, 4, 9], "float32")
        assert_same(ours(x, limit), cpu(x, limit), 1e-5)


def every_type():
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    names = ["bool", *integers, "float16", ml_dtypes.bfloat16, "float32", "float64"]
    special = np.array([0, -0.0, 1.5, -2.5, 127, 300, -7e4, 3e9, 1e-40, 1e30, np.inf, np.nan])
    with np.errstate(all="ignore"):
        arrays = [np.tile(special, 8).astype(name) for name in names]
    inputs = [te.placeholder(array.shape, array.dtype) for array in arrays]

    def everything(i):
        values = [x[i] for x in inputs]
        converted = [values[-2].astype(name) for name in names] + [x.astype("float32") for x in values]
        return (*converted, *(te.maximum(x * x, x - x // 3) for x in values[1:]))

    return tenfold.Graph(inputs, te.compute((96,), everything)), arrays


def test_every_type_moves_and_converts_as_on_the_cpu():
    graph, arrays = every_type()
    ours, cpu = on_both(graph)
    for actual, expected in zip(ours(*arrays), cpu(*arrays), strict=True):
        assert actual.dtype == expected.dtype
        assert_same(actual.astype("float64"), expected.astype("float64"))


def test_arithmetic_is_rounded_correctly_and_never_contracted():
    a, b = te.placeholder((1000,), "float32"), te.placeholder((1000,), "float32")
    model = tenfold.compile(tenfold.Graph([a, b], [a / b, ops.sqrt(ops.abs(a)), a * b - a]), target=TARGET)
    x, y = floats(1000), floats(1000)
    x[:100] *= 1e-39
    assert_same(model(x, y), [x / y, np.sqrt(np.abs(x)), x * y - x])


def summaries(columns, width, rows):
    """A reduction of four types, on blocks with those threads along each axis."""
    x = te.placeholder((3, 1100, 5), "float32")
    k = te.reduce_axis(1100)
    summary = te.reducer(
        lambda a, b: (a[0] + b[0], te.maximum(a[1], b[1]), a[2] + b[2], a[3] ^ b[3]),
        lambda *types: tuple(te.const(0, dtype) for dtype in types),
    )

    def summarize(i, j):
        value = x[i, k, j]
        return summary((value, k * (value > 7).astype("int64"), value.astype("int8"), value > 0), axis=k)

    results = te.compute((3, 5), summarize)
    graph = tenfold.Graph([x], results)
    schedule = te.Schedule(graph)
    stage = schedule[results[0]]
    (row_block, row), (column_block, column) = map(stage.split, stage.axes, (rows, columns))
    step, lane = stage.split(k, width)
    stage.reorder(row_block, column_block, row, column, step, lane)
    bound = {
        row_block: "block.y",
        column_block: "block.x",
        column: "thread.x",
        lane: "thread.y",
        row: "thread.z",
    }
    for loop, name in bound.items():
        stage.bind(loop, name)
    return graph, schedule


@pytest.mark.parametrize(
    ("columns", "width", "rows"), [(1, 8, 4), (1, 32, 2), (1, 1024, 1), (4, 64, 1), (64, 4, 2)]
)
def test_allreduce_of_a_tuple_gives_each_group_its_total(columns, width, rows):
    graph, schedule = summaries(columns, width, rows)
    data = whole(3, 1100, 5)
    last = (np.arange(1100)[:, None] * (data > 7)).max(1)
    expected = data.sum(1), last, data.astype("int8").sum(1, "int8"), (data > 0).sum(1) % 2 == 1
    assert_same(tenfold.compile(graph, schedule=schedule, target=TARGET)(data), expected)


def test_a_kernel_with_more_arrays_than_opencl_has_arguments_for():
    inputs = [te.placeholder(("n",), "float32") for _ in range(70)]
    ids = te.placeholder(("n",), "int64")
    total = te.compute(ids.shape, lambda i: sum(x[i] * k for k, x in enumerate(inputs)) + inputs[0][ids[i]])
    model = tenfold.compile(tenfold.Graph([*inputs, ids], [total]), target=TARGET)
    data = whole(70, 3)
    assert_same(model(*data, [2, 0, 1]), np.arange(70, dtype="float32") @ data + data[0, [2, 0, 1]])
    assert "index 3 is outside" in failure_of(model, *data, [2, 3, 1])


def test_an_index_beyond_32_bits():
    y = te.compute((70_000,), lambda i: (i * i + i * 40_000) % 1_000_003)
    i = np.arange(70_000)
    assert_same(tenfold.compile(tenfold.Graph([], [y]), target=TARGET)(), (i * i + i * 40_000) % 1_000_003)


def test_too_much_memory_fails_that_call():
    n = te.dim("n")
    x = te.placeholder((n, 0), "float32")
    ramp = te.compute((n,), lambda i: i % 7)
    model = tenfold.compile(tenfold.Graph([x], [ops.max(ops.cumsum(ramp, 0))]), target=TARGET)
    with pytest.raises(tenfold.Unsupported, match=r"out of memory|a buffer needs \d+ bytes"):
        model(np.empty((1 << 38, 0), "float32"))
    assert model(np.empty((8, 0), "float32")) == 21


def test_the_child_of_a_fork_is_refused(small):
    small.run(small_model.feed())
    if (child := os.fork()) == 0:
        try:
            small.run(small_model.feed())
        except tenfold.Unsupported:
            os._exit(7)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_the_command_line(tmp_path):
    def run(command):
        program = Path(tenfold.__file__).with_name("tenfold")
        return subprocess.run([program, *command.split()], cwd=tmp_path, capture_output=True, text=True)

    small_model.save(tmp_path)
    for name, x in small_model.feed().items():
        np.save(tmp_path / name, x)
    for command in [
        f"compile model.onnx -o model.tenfold --target {TARGET}",
        "run model.tenfold -i x=x.npy -i shift=shift.npy -o .",
        "bench model.tenfold --seconds 0.01 --profile",
        f"check model.onnx --target {TARGET}",
    ]:
        assert run(command).returncode == 0, command
    small_model.check({name: np.load(tmp_path / f"{name}.npy") for name in "yz"}, small_model.feed())
    assert TARGET in run("inspect model.tenfold").stdout
    assert re.search("no (OpenCL|CUDA) device 7", run("bench model.tenfold --device 7").stderr)
