"""Scalars, te.compute and reducers, compiled, against NumPy."""

import operator
from pathlib import Path

import numpy as np
import pytest

import tenfold
from formula_runs import assert_same, compiled, floats, run, whole
from tenfold import InvalidInput, InvalidModel, ops, te

pytestmark = pytest.mark.usefixtures("target")

n, m = te.dim("n"), te.dim("m")

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
BITS = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift, operator.pow]


@pytest.mark.parametrize(
    "types",
    [
        ("float32", "float32"),
        ("int32", "int64"),
        ("uint8", "int8"),
        ("int32", "float32"),
        ("int8", "float16"),
    ],
)
def test_operators_follow_numpy_on_scalars_and_on_tensors(types):
    a, b = np.array([7, -7, 0, 3, 100]).astype(types[0]), np.array([2, 2, 5, 3, 1], types[1])
    functions = ARITHMETIC + COMPARISONS + (BITS if "float" not in types[1] else [])
    cases = [lambda x, y, f=f: f(x, y) for f in functions]
    cases += [lambda x, y: x * 2 + 1, lambda x, y: 0.5 - y, lambda x, y: 7 // y, lambda x, y: -(abs(y) ** 2)]
    cases += [
        lambda x, y: x < 1000,
        lambda x, y: x > -1,
        lambda x, y: ~(x > y),
        lambda x, y: np.float32(2) * x,
    ]

    def build(x, y):
        return [te.compute(5, lambda i, f=f: f(x[i], y[i])) for f in cases] + [f(x, y) for f in cases]

    assert_same(run(build, a, b), [f(a, b) for f in cases] * 2, 1e-3 if "float16" in types else 1e-6)


def test_indices_and_dimensions_are_weak_like_python_numbers():
    x = floats(6)
    results = run(
        lambda x: [
            te.compute(x.shape, lambda i: x[i] * (i + 0.5) / te.sqrt(x.shape[0])),
            te.compute(x.shape, lambda i: te.select(x[i] > 0, 1.0, 0)),
            te.compute(x.shape, lambda i: (i - 3) // 2 + i % 4),
            te.compute(x.shape, lambda i: te.const(0.1, "float64") * i),
            x / x.shape[0],
        ],
        x,
        symbolic=True,
    )
    i = np.arange(6)
    expected = [x * (i + 0.5).astype("f") / 6**0.5, (x > 0).astype("f"), (i - 3) // 2 + i % 4, 0.1 * i, x / 6]
    assert_same(results, expected, 1e-6)


def test_library_functions_work_on_scalars():
    x = np.abs(floats(9)) + 0.1
    functions = [te.exp, te.log, te.sqrt, te.tanh, te.sin, te.floor, te.round, ops.log1p, ops.arctan]
    numpy = [np.exp, np.log, np.sqrt, np.tanh, np.sin, np.floor, np.round, np.log1p, np.arctan]
    results = run(lambda x: te.compute(9, lambda i: (*(f(x[i]) for f in functions), te.fma(x[i], 2, 1))), x)
    assert_same(results, [f(x) for f in numpy] + [2 * x + 1], 1e-6)


def test_an_element_and_a_tensor_without_axes_stand_for_each_other():
    x, scale = floats(5), np.float32(3)
    results = run(lambda x, s: [te.compute(5, lambda i: s * x[i] - x[-1]), x - x[0], x[1] * 2], x, scale)
    assert_same(results, [scale * x - x[-1], x - x[0], x[1] * 2])


@pytest.mark.parametrize("shape", [(5, 37), (1, 1), (3, 0), (0, 4), (2, 70_001)])
def test_reducers_with_where_and_init(shape):
    x, start = te.placeholder((n, m), name="x"), te.placeholder((n,), name="start")
    k = te.reduce_axis(m)
    outputs = [
        te.compute(n, lambda i: te.sum(x[i, k], axis=k, where=x[i, k] > 0, init=start[i])),
        te.compute(n, lambda i: te.sum(x[i, k], axis=k, init=7)),
        te.compute(n, lambda i: te.max(x[i, k], axis=k, where=k % 3 == 1, init=start[i] * 2 + i)),
        te.compute(n, lambda i: te.min(x[i, k], axis=k)),
        te.compute(n, lambda i: te.prod(te.select(x[i, k] < 0, -1.0, 1.0), axis=k, init=start[i])),
        te.compute(n, lambda i: te.sum(x[i, k] > 0, axis=k)),
        te.compute(n, lambda i: te.max(x[i, k] > 7, axis=k)),
    ]
    a, s = whole(*shape), whole(shape[0])
    expected = [
        a.sum(1, where=a > 0) + s,
        a.sum(1) + 7,
        np.maximum(a[:, 1::3].max(1, initial=-np.inf), s * 2 + np.arange(shape[0], dtype="f")),
        a.min(1, initial=np.inf),
        np.where(a < 0, -1, 1).astype("f").prod(1) * s,
        (a > 0).sum(1),
        (a > 7).any(1),
    ]
    assert_same(tenfold.compile(tenfold.Graph([x, start], outputs))(a, s), expected)


def test_several_axes_and_extents_that_vary():
    a, offsets = whole(6, 7), np.array([0, 2, 2, 6], "int32")

    def build(x, offsets):
        r, c = te.reduce_axis(x.shape[0]), te.reduce_axis(x.shape[1])

        def prefix(i):
            k = te.reduce_axis(i + 1)
            return te.sum(x[k, 0], axis=k)

        def ragged(i):
            k = te.reduce_axis(offsets[i + 1] - offsets[i])
            return te.sum(x[offsets[i] + k, c], axis=[k, c], init=100)

        total = te.compute((), lambda: te.sum(x[r, c], axis=(r, c), where=r != c))
        return [total, te.compute(x.shape[0], prefix), te.compute(offsets.shape[0] - 1, ragged)]

    rows = np.array([a[:2].sum(), 0, a[2:].sum()], "f") + 100
    assert_same(run(build, a, offsets, symbolic=True), [a.sum() - a.trace(), a[:, 0].cumsum(), rows])


def test_a_tuple_reducer_with_an_init_for_each_component():
    def combine(a, b):
        return te.minimum(a[0], b[0]), a[1] + b[1], a[2] ^ b[2]

    three = te.reducer(combine, lambda low, count, bits: (te.highest(low), 0, 0))
    a, ids = floats(4, 300), np.arange(300, dtype="int32") * 77

    def build(x, ids):
        k = te.reduce_axis(x.shape[1])
        return te.compute(4, lambda i: three((x[i, k], 1, ids[k]), axis=k, where=k > i, init=(x[i, 0], i, 5)))

    lows = np.array([min(a[i, 0], a[i, i + 1 :].min()) for i in range(4)])
    bits = np.array([np.bitwise_xor.reduce(ids[i + 1 :]) ^ 5 for i in range(4)], "int32")
    assert_same(run(build, a, ids), [lows, np.full(4, 299), bits])


def test_the_planner_factors_a_long_reduction_with_few_outputs():
    x, k = te.placeholder(1 << 20), te.reduce_axis(1 << 20)
    graph = tenfold.Graph([x], te.compute((), lambda: te.sum(x[k], axis=k, init=1000), name="total"))
    assert "total.partial" in tenfold.emit(graph, "schedule")
    a = whole(1 << 20)
    assert tenfold.compile(graph)(a) == a.sum() + 1000


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x, k: lambda i: x[i, 0] if x[i, 0] > 0 else 0, "use te.select"),
        (lambda x, k: lambda i: max(x[i, 0], 0), "te.maximum"),
        (lambda x, k: lambda i: sum(x[i, j] for j in range(m)), "te.reduce_axis"),
        (lambda x, k: lambda i: te.sum(x[i, k], axis=k) / m, "must be the whole formula"),
        (lambda x, k: lambda i: 2 * te.sum(x[i, k], axis=k), "must be the whole formula"),
        (lambda x, k: lambda i: x[i, k], "uses 'k' where it has no value"),
        (lambda x, k: lambda i: te.sum(x[i, k], axis=k, init=x[i, k]), "uses 'k' where it has no value"),
        (lambda x, k: lambda i: te.sum(x[i, k], axis=[k, k]), "be used once"),
        (lambda x, k: lambda i: te.sum(x[i, k], axis=1), "must come from reduce_axis"),
        (lambda x, k: lambda i: te.sum(x[i, k], axis=k, where=x[i, k]), "must be bool"),
        (lambda x, k: lambda i: te.sum(x[i, k], axis=k, init=(1, 2)), "has 2 components"),
        (lambda x, k: lambda i: x[i], r"has the shape \[n, m\], but is read with 1"),
        (lambda x, k: lambda i: x[i, :], "reads single elements"),
        (lambda x, k: lambda i: x[i / 2, 0], "// divides integers"),
        (lambda x, k: lambda i: x + i, "give it an index for each axis"),
        (lambda x, k: lambda i: x[i, 0] & 1, "integers or bools"),
        (lambda x, k: lambda i: x[i, 0].astype("int8") + 300, "300 does not fit in int8"),
        (lambda x, k: lambda i: x[i, 0].astype("flaot"), "is not a type"),
        (lambda x, k: lambda i, j: x[i, j], r"the shape has 1 axes, but the formula takes \(i, j\)"),
        (lambda x, k: lambda i: None, "returns nothing"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(InvalidModel, match=message):
        te.compute(n, formula(te.placeholder((n, m), name="x"), te.reduce_axis(m)))


def test_a_node_knows_its_line():
    x = te.placeholder(3)
    for tensor, text in ((te.compute(3, lambda i: x[i]), "te.compute(3"), (x[::2] + 1, "x[::2] + 1")):
        file, line = tensor.node.source.rsplit(":", 1)
        assert text in Path(file).read_text().splitlines()[int(line) - 1]


# Reads out of bounds.


def triangle(x, i):
    k = te.reduce_axis(i + 2)
    return te.sum(x[k], axis=k)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, i: x[i + 1],
        lambda x, i: x[i - 1],
        lambda x, i: x[n - i],
        lambda x, i: x[n],
        lambda x, i: te.select(i >= 0, x[i - 1], 0),
        lambda x, i: te.select(i < n - 1, x[i], x[i + 1]),
        lambda x, i: (i > 0) & (x[i - 1] > 0),
        triangle,
    ],
)
def test_a_read_that_is_provably_out_of_bounds_is_refused(formula):
    x = te.placeholder(n, name="x")
    with pytest.raises(InvalidModel, match=r"'y' reads x\[.*\] out of bounds: index .* which has size n"):
        te.compute(n, lambda i: formula(x, i), name="y")


def test_guarded_reads_need_no_check():
    def build(x):
        size, k = x.shape[0], te.reduce_axis(3)
        return [
            te.compute(size, lambda i: te.select(i > 0, x[i - 1], 0)),
            te.compute(size, lambda i: te.select(i == 0, 0, x[i - 1])),
            te.compute(size, lambda i: te.select((i < 1) | (i >= size - 1), 0, x[i - 1] + x[i + 1])),
            te.compute(size, lambda i: te.sum(x[i + k], axis=k, where=i + k < size)),
            te.compute(size, lambda i: te.padded(x, i - 1, 9) + x[te.minimum(i + 1, size - 1)]),
            te.compute(2 * size, lambda i: x[i // 2] + x[size - 1 - i // 2]),
        ]

    x, a = te.placeholder(n), whole(21)
    graph = tenfold.Graph([x], build(x))
    assert "check(" not in str(graph)
    before, after = np.pad(a, (1, 0))[:-1], np.pad(a, (0, 2))
    expected = [before, before, np.pad(a[:-2] + a[2:], 1), a + after[1:-1] + after[2:]]
    expected += [np.r_[np.float32(9), a[:-1]] + np.r_[a[1:], a[-1]], (a + a[::-1]).repeat(2)]
    assert_same(tenfold.compile(graph)(a), expected)


def test_a_read_that_depends_on_sizes_is_tested_once_for_each_call():
    x, y = te.placeholder(n, name="x"), te.placeholder(m, name="y")
    graph = tenfold.Graph([x, y], te.compute(m, lambda i: x[2 * i + 1] + y[i], name="odd"))
    assert "check(" not in str(graph)
    model, a = tenfold.compile(graph), whole(6)
    assert_same(model(a, a[:3]), a[1::2] + a[:3])
    assert model(a[:0], a[:0]).shape == (0,)
    for call in (model.run, lambda feed: tenfold.interpret(graph, feed)):
        with pytest.raises(InvalidInput, match=r"test_formulas.py:\d+: 'odd' reads .* index 7 .* has size 6"):
            call({"x": a, "y": a[:4]})
    with pytest.raises(InvalidModel, match="out of bounds"):
        graph.substitute(n=6, m=4)


@pytest.mark.parametrize("bad", [-1, 50, 2**31 - 1])
def test_an_index_from_data_is_checked_where_it_is_read(bad):
    table, ids = floats(50, 3), np.arange(37, dtype="int32")

    def build(table, ids):
        k = te.reduce_axis(ids.shape[0])
        return te.compute(3, lambda j: te.sum(table[ids[k], j], axis=k, where=k != 5), name="bag")

    model = compiled(build, table, ids, symbolic=True)
    ids[5] = bad
    assert_same(model(table, ids), table[:37].sum(0) - table[5], 1e-5)
    ids[36] = bad
    with pytest.raises(InvalidInput, match=f"index {bad} is outside axis 0, which has size 50"):
        model(table, ids)


def test_reads_that_no_rule_settles_are_checked():
    x, y = te.placeholder(n, name="x"), te.placeholder(m, name="y")
    squares = te.compute(m, lambda i: te.select(y[i] > 0, x[i * i % 7], -1))
    model, a = tenfold.compile(tenfold.Graph([x, y], squares)), whole(4)
    assert_same(model(a, np.array([1, 1, 0, 1], "f")), np.array([a[0], a[1], -1, a[2]], "f"))
    with pytest.raises(InvalidInput, match="index 4 is outside"):
        model(a, np.ones(3, "f"))


def test_nothing_is_read_from_an_empty_tensor_and_no_size_is_negative():
    x, empty = te.placeholder(n), np.zeros(0, "f")
    with pytest.raises(InvalidInput, match="out of bounds"):
        tenfold.compile(tenfold.Graph([x], te.compute(5, lambda i: x[i % n])))(empty)
    with pytest.raises(InvalidInput, match="cannot have the size -1"):
        tenfold.compile(tenfold.Graph([x], te.compute(n - 1, lambda i: x[i + 1] - x[i])))(empty)


def test_a_formula_from_json_is_held_in_bounds_too():
    x = te.placeholder((77,), "float32", name="x")
    text = tenfold.Graph([x], [te.compute((75,), lambda i: x[i + 2], name="y")]).to_json()
    graph = tenfold.Graph.from_json(text.replace("77", "76"))
    with pytest.raises(tenfold.InvalidModel, match="out of bounds"):
        tenfold.compile(graph)


def test_a_size_from_data_serves_any_node_once_the_graph_measures_it():
    x = te.placeholder((te.dim("n"),), "float32", name="x")
    kept, feed = x[x > 0], {"x": np.float32([1, -2, 3])}
    zeros = ops.zeros(kept.shape)
    for engine in [
        lambda graph: tenfold.compile(graph).run(feed),
        lambda graph: tenfold.interpret(graph, feed),
    ]:
        assert engine(tenfold.Graph([x], [zeros, kept + 1]))["output0"].tolist() == [0, 0]
        with pytest.raises(tenfold.InvalidModel, match=r"no earlier node measures.*make it an output too"):
            engine(tenfold.Graph([x], [zeros]))
