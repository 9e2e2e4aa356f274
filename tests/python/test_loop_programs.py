"""te.extern and the loop builder, compiled and interpreted, against NumPy."""

import numpy as np
import pytest

import tenfold
from formula_runs import assert_same, floats, rng, whole
from tenfold import InvalidInput, InvalidModel, ops, te

pytestmark = pytest.mark.usefixtures("target")

n, m = te.dim("n"), te.dim("m")


def runner(inputs, outputs):
    """Runs the compiled graph, and holds the interpreter, after a round trip through JSON, to the same
    answer.
    """
    graph = tenfold.Graph(inputs, outputs)
    model, stored = tenfold.compile(graph), tenfold.Graph.from_json(graph.to_json())

    def call(*arrays):
        results = model(*arrays)
        feed = {tensor.name: array for tensor, array in zip(inputs, arrays, strict=True)}
        assert_same(results, list(tenfold.interpret(stored, feed).values()))
        return results

    return call


def test_histogram():
    def count(b, ids, out):
        with b.range(256, parallel=True) as j:
            out[j] = 0
        with b.range(n) as i:
            b.check(ids[i] < 256, "id {} at {} is not in {0..255}", ids[i], i)
            with b.if_(ids[i] >= 0):
                out[ids[i]] += 1

    ids = te.placeholder((n,), "int64", name="ids")
    histogram = runner([ids], te.extern((256,), "int32", [ids], count))
    a = rng.integers(-5, 256, 1000)
    assert_same(histogram(a), np.bincount(a[a >= 0], minlength=256).astype("int32"))
    with pytest.raises(InvalidInput, match=r"id 300 at 1 is not in \{0..255\}"):
        histogram(np.array([1, 300]))
    assert not histogram(a[:0]).any()


def test_a_read_keeps_the_value_that_it_saw():
    def sort_rows(b, x, out, order):
        with b.range(n, parallel=True) as r:
            with b.range(m) as i:
                out[r, i], order[r, i] = x[r, i], i
            with b.range(1, m) as i, b.range(i, 0, -1) as j, b.if_(out[r, j - 1] > out[r, j]):
                out[r, j], out[r, j - 1] = out[r, j - 1], out[r, j]
                order[r, j], order[r, j - 1] = order[r, j - 1], order[r, j]

    x = te.placeholder((n, m), name="x")
    values, order = te.extern([(n, m), (n, m)], ["float32", "int32"], [-x], sort_rows)
    sort = runner([x], [values + 1, order])
    for a in (whole(9, 23), whole(2, 0), whole(1, 1)):
        assert_same(sort(a), [np.sort(-a) + 1, np.argsort(-a, kind="stable").astype("int32")])


def test_buffers_start_as_zeros_and_else_pairs_with_its_if():
    def program(b, x, out):
        with b.range(n, parallel=True) as r:
            total, seen = b.buffer((), "float32"), b.buffer(m, "int32")
            with b.range(0, m, 2) as j:
                with b.if_(x[r, j] > 0):
                    total[()] += x[r, j]
                with b.else_():
                    seen[j] += 1
                out[r, j] = seen[j].astype("float32") * 100 + total

    x, a = te.placeholder((n, m), name="x"), whole(40, 19)
    expected = np.zeros_like(a)
    expected[:, ::2] = np.maximum(a[:, ::2], 0).cumsum(1) + (a[:, ::2] <= 0) * 100
    call = runner([x], te.extern((n, m), "float32", [x], program))
    for _ in range(2):
        assert_same(call(a), expected)


def test_parallel_loops_within_serial_code():
    def diffuse(b, x, steps, out):
        scale, next_ = b.buffer((), "float32"), b.buffer(n, "float32")
        with b.range(n, parallel=True) as i:
            out[i] = x[i]
        with b.range(steps[()]):
            scale[()] += 1
            gain = scale[()]
            with b.range(1, n - 1, parallel=True) as i:
                next_[i] = out[i - 1] + out[i + 1] + gain
            with b.if_(gain != 2), b.range(n, parallel=True) as i:
                out[i] = next_[i]

    x, steps, a = te.placeholder(n, name="x"), te.placeholder((), "int32", "steps"), whole(5000)
    call = runner([x, steps], te.extern(n, "float32", [x * 1, steps + 0], diffuse))
    expected = a
    for gain in (1, 3, 4):
        expected = np.pad(expected[:-2] + expected[2:] + gain, 1)
    assert_same(call(a, np.int32(4)), expected)
    assert_same(call(a, np.int32(-1)), a)


@pytest.mark.parametrize("bad", [-1, 4, 2**40])
def test_every_index_from_data_is_checked(bad):
    def program(b, x, sources, places, out):
        with b.range(n, parallel=True) as i:
            out[places[i]] = x[sources[i]]

    inputs = [
        te.placeholder(n, dtype, name) for name, dtype in (("x", "f"), ("sources", "i8"), ("places", "i8"))
    ]
    move, a, good = runner(inputs, te.extern(n, "float32", inputs, program)), floats(4), np.arange(4)
    assert_same(move(a, good, good[::-1]), a[::-1])
    with pytest.raises(InvalidInput, match=f"reads x.* index {bad} is outside"):
        move(a, np.array([0, 1, bad, 3]), good)
    with pytest.raises(InvalidInput, match=f"writes program.* index {bad} is outside"):
        move(a, good, np.array([0, 1, bad, 3]))


def test_a_check_on_sizes_speaks_before_the_reads_that_it_explains():
    def head(b, x, out):
        b.check(n >= 3, "needs 3 elements, not {}", n)
        with b.range(3) as i:
            out[i] = x[i]

    x = te.placeholder(n, name="x")
    with pytest.raises(InvalidInput, match="needs 3 elements, not 2"):
        runner([x], ops.sum(te.extern(3, "float32", [x], head)))(floats(2))


def writes_past_the_end(b, x, out):
    with b.range(n) as i:
        out[i + 1] = x[i]


def writes_an_input(b, x, out):
    x[0] = 1


def leaks_an_index(b, x, out):
    with b.range(n) as i:
        pass
    out[i] = 1


def leaks_a_buffer(b, x, out):
    with b.range(n):
        local = b.buffer((), "float32")
    out[0] = local[()]


def races(b, x, out):
    with b.range(n, parallel=True) as i:
        out[0] += x[i]


def stray_else(b, x, out):
    with b.else_():
        pass


def truncates(b, x, out):
    b.buffer(1, "int32")[0] = x[0]


def sizes_by_an_index(b, x, out):
    with b.range(n) as i:
        b.buffer(i, "float32")


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (writes_past_the_end, "writes .* out of bounds: index n"),
        (writes_an_input, "a tensor is immutable"),
        (leaks_an_index, "outside the block that made it"),
        (leaks_a_buffer, "outside the block that made it"),
        (races, "every iteration of a parallel loop"),
        (stray_else, "straight after an if"),
        (truncates, "cannot write float32 to a buffer of int32"),
        (sizes_by_an_index, "integers and dimensions"),
    ],
)
def test_mistakes_are_explained(program, message):
    with pytest.raises(InvalidModel, match=message):
        te.extern(n, "float32", [te.placeholder(n, name="x")], program)
