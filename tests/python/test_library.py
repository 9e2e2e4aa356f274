"""`tenfold.ops` and the indexing of tensors, compiled, against NumPy."""

import numpy as np
import pytest

import tenfold
from formula_runs import assert_same, compiled, floats, inputs_like, rng, run, whole
from tenfold import InvalidInput, InvalidModel, ops, te

# argmax and argmin.

HARD_ROWS = np.array(
    [
        [1, 3, 3, 0, 0] * 9,
        [-np.inf] * 45,
        [np.inf] * 45,
        [0, np.nan, 9, np.nan, -9] * 9,
        [np.nan] * 45,
        [0.0, -0.0, 0.0, -0.0, 0.0] * 9,
    ],
    "float32",
)
EXTREME_INTEGERS = np.array([[-128] * 45, [127] * 45, [5, -128, 127] * 15], "int8")


@pytest.mark.parametrize(
    "x",
    [
        HARD_ROWS,
        HARD_ROWS.astype("float16"),
        EXTREME_INTEGERS,
        EXTREME_INTEGERS > 0,
        np.tile(HARD_ROWS, 3000),
    ],
    ids=["float32", "float16", "int8", "bool", "long"],
)
def test_argmax_ties_nan_and_infinite_rows(x):
    cases = [(name, axis, last) for name in ("argmax", "argmin") for axis in (0, 1) for last in (False, True)]
    results = run(lambda x: [getattr(ops, f)(x, axis, select_last_index=last) for f, axis, last in cases], x)
    expected = [
        x.shape[axis] - 1 - getattr(np, f)(np.flip(x, axis), axis) if last else getattr(np, f)(x, axis)
        for f, axis, last in cases
    ]
    assert_same(results, expected)


def test_argmax_over_several_axes():
    x = whole(3, 4, 5)
    outer = x.transpose(1, 0, 2).reshape(4, 15).argmax(1)
    results = run(
        lambda x: [
            ops.argmax(x),
            ops.argmax(x, axis=(2, 0)),
            ops.argmax(x, axis=-2, exclude=True, keepdims=True),
            ops.argmin(x, axis=()),
        ],
        x,
        symbolic=True,
    )
    assert_same(results, [x.argmax(), outer, outer.reshape(1, 4, 1), np.zeros(x.shape, "int64")])


def test_argmax_of_an_empty_axis_is_an_error():
    with pytest.raises(InvalidModel, match="empty axis"):
        ops.argmax(te.placeholder((3, 0)), axis=1)
    model = compiled(lambda x: ops.argmax(x, axis=1), floats(2, 3), symbolic=True)
    assert model(floats(0, 3)).shape == (0,)
    with pytest.raises(InvalidInput, match="empty axis"):
        model(floats(2, 0))


def test_reductions_take_axis_keepdims_and_exclude():
    x, names = floats(3, 4, 5), ["sum", "prod", "max", "min", "mean", "var"]
    cases = [({}, {}), ({"axis": 1, "exclude": True, "keepdims": True}, {"axis": (0, 2), "keepdims": True})]
    results = run(lambda x: [getattr(ops, f)(x, **ours) for f in names for ours, _ in cases], x)
    assert_same(results, [getattr(np, f)(x, **theirs) for f in names for _, theirs in cases], 1e-5)


# Scatters.

COMBINE = {
    "update": lambda old, new: new,
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def scattered(data, indices, updates, mode):
    result = data.copy()
    for place in np.ndindex(indices.shape[:-1]):
        result[tuple(indices[place])] = COMBINE[mode](result[tuple(indices[place])], updates[place])
    return result


@pytest.mark.parametrize("coordinates", [1, 2, 3])
def test_scatter_nd_applies_duplicates_in_order(coordinates):
    data = floats(4, 3, 70)
    indices = rng.integers(-3, 3, (40, 30, coordinates)).astype("int32")
    updates = 1 + floats(40, 30, *data.shape[coordinates:]) / 10

    def build(data, indices, updates):
        first = ops.transpose(indices, [2, 0, 1])
        results = [ops.scatter_nd(data, indices, updates, mode) for mode in COMBINE]
        return [*results, ops.scatter_nd(data, first, updates, index_axis=0)]

    expected = [scattered(data, indices, updates, mode) for mode in [*COMBINE, "update"]]
    before = data.copy()
    for threads in (1, 4):
        assert_same(run(build, data, indices, updates, threads=threads), expected)
    assert_same(data, before)


@pytest.mark.parametrize("bad", [4, -5, 2**40])
def test_scatter_nd_refuses_a_coordinate_out_of_range(bad):
    with pytest.raises(InvalidInput, match=f"index {bad} is out of range for an axis of size 4"):
        run(ops.scatter_nd, floats(4, 3), np.array([[0], [bad]]), floats(2, 3))


def test_scatter_nd_works_in_place_only_on_a_dead_intermediate():
    arrays = [whole(50, 8), np.array([[3], [3]]), whole(2, 8)]
    expected = scattered(arrays[0] * 2, *arrays[1:], "add")

    def build(data, indices, updates):
        doubled = data * 2
        return [ops.scatter_nd(doubled, indices, updates, "add"), doubled]

    assert_same(run(build, *arrays), [expected, arrays[0] * 2])
    assert_same(run(lambda *inputs: build(*inputs)[0], *arrays), expected)
    assert ".copy" in tenfold.emit(graph_of(build, *arrays), "schedule")
    assert ".copy" not in tenfold.emit(graph_of(lambda *inputs: build(*inputs)[0], *arrays), "schedule")


def graph_of(build, *arrays):
    inputs = inputs_like(arrays)
    return tenfold.Graph(inputs, build(*inputs))


# Segments.


def segment_sums(rows, ids, count):
    total = np.zeros((count, *rows.shape[1:]), rows.dtype)
    np.add.at(total, ids, rows)
    lengths = np.maximum(np.bincount(ids, minlength=count), 1).astype(rows.dtype).reshape(-1, 1, 1)
    return [total, total / lengths, total / np.sqrt(lengths)]


@pytest.mark.parametrize("num_segments", [None, 12])
def test_segment_operators(num_segments):
    def build(data, indices, ids):
        sparse = [ops.sparse_segment_sum, ops.sparse_segment_mean, ops.sparse_segment_sqrtn]
        results = [function(data, indices, ids, num_segments) for function in sparse]
        return [*results, ops.segment_sum(data[indices], ids, num_segments=num_segments) + 1]

    data, indices = whole(20, 3, 7), rng.integers(0, 20, 50)
    unsorted = rng.choice([0, 1, 4, 5, 9], 50).astype("int32")
    model = compiled(build, data, indices, unsorted, symbolic=True)
    for ids in (unsorted, np.sort(unsorted), unsorted[:1], unsorted[:0]):
        expected = segment_sums(data[indices[: len(ids)]], ids, num_segments or ids.max(initial=-1) + 1)
        assert_same(model(data, indices[: len(ids)], ids), [*expected, expected[0] + 1], 1e-6)


def test_bad_segment_ids_and_indices_fail_the_call():
    data, good = floats(5, 2), np.array([0, 1, 2])
    fixed = compiled(lambda *inputs: ops.sparse_segment_sum(*inputs, num_segments=3), data, good, good)
    measured = compiled(ops.sparse_segment_sum, data, good, good)
    for model, indices, ids, message in [
        (fixed, good, good + 1, "segment id 3"),
        (fixed, good + 3, good, "index 5"),
        (fixed, good - 1, good, "index -1"),
        (measured, good, good - 1, "segment id -1"),
        (measured, good, good - 9, "segment id -9"),
        (measured, good, good * 2**50, "out of range"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            model(data, indices, ids)
    assert_same(measured(data, good, good), data[:3])


def test_the_gathered_rows_are_never_stored():
    graph = graph_of(lambda *x: ops.sparse_segment_sum(*x, 3), floats(5, 64), *[np.zeros(1000, "int64")] * 2)
    assert "64000" not in tenfold.emit(graph, "loops")


# batch_norm.


@pytest.mark.parametrize(
    ("shape", "axis"), [((6,), 0), ((4, 6), 1), ((2, 6, 3, 5), 1), ((2, 3, 4, 5, 6), -1)]
)
@pytest.mark.parametrize("expansion", ["hoisted", "inline"])
def test_batch_norm(shape, axis, expansion):
    x, vectors, epsilon = floats(*shape), np.abs(floats(4, 6)), np.float32(0.5)

    def build(x, *rest):
        return [ops.batch_norm(x, *rest, axis=axis), ops.batch_norm(x, *rest[:4], axis=axis)]

    scale, bias, mean, variance = vectors.reshape(4, 6, *[1] * (len(shape) - 1 - axis % len(shape)))
    expected = [(x - mean) / np.sqrt(variance + e) * scale + bias for e in (epsilon, 1e-5)]
    assert_same(run(build, x, *vectors, epsilon, expansions={"batch_norm": expansion}), expected, 1e-5)


def test_batch_norm_takes_its_root_once_for_each_channel_on_a_cpu():
    def roots(**expansions):
        graph = graph_of(ops.batch_norm, floats(2, 6, 5), *floats(4, 6)).expand(expansions=expansions)
        return [line for line in str(graph).splitlines() if "sqrt" in line]

    assert ["float32[6] =" in line for line in roots()] == [True]
    assert ["float32[2, 6, 5] =" in line for line in roots(batch_norm="inline")] == [True]


# Indexing.

ROWS, COLUMNS = np.array([[0], [-1]]), np.array([2, 0, -3])
KEYS = [
    np.s_[1],
    np.s_[-1, :, 2],
    np.s_[1:, ::2, -2:],
    np.s_[::-1, 3:0:-2, 9::-1],
    np.s_[-9::-1, -4:-99:-1],
    np.s_[2:1, :99],
    np.s_[None, ..., None, 0],
    np.s_[...],
    np.s_[[2, 0]],
    np.s_[[]],
    np.s_[:, ROWS, COLUMNS],
    np.s_[ROWS, :, COLUMNS],
    np.s_[1, ::2, COLUMNS],
    np.s_[..., 1, COLUMNS],
    np.s_[:, ROWS, ..., COLUMNS],
    np.s_[:, ROWS, None, COLUMNS],
    np.s_[np.array(1), 1:],
    np.s_[..., np.eye(4, 5, dtype=bool)],
    np.s_[[True, False, True], 1:, [4, 0]],
]


@pytest.mark.parametrize("symbolic", [False, True])
def test_indexing_follows_numpy(symbolic):
    x = floats(3, 4, 5)
    assert_same(run(lambda x: [x[key] for key in KEYS], x, symbolic=symbolic), [x[key] for key in KEYS])


def test_indices_from_inputs():
    def build(np_, x, rows, columns):
        picks = [x[rows, columns], x[:, columns[0]], np_.take(x, columns), np_.take(x, rows, axis=1)]
        return [*picks, np_.take_along_axis(x, rows.T, 0), *np_.meshgrid(columns, x[0], x[:, 0])]

    x, rows = floats(3, 2), np.array([[1], [-2]])
    model = compiled(lambda *inputs: build(ops, *inputs), x, rows, COLUMNS % 2 - 1)
    assert_same(model(x, rows, COLUMNS % 2 - 1), build(np, x, rows, COLUMNS % 2 - 1))
    with pytest.raises(InvalidInput, match="index 2 is out of range"):
        model(x, rows, COLUMNS)


def test_bad_keys_are_refused():
    x = te.placeholder((3, 4), name="x")
    for key, message in [(3, "out of range"), ((0, 0, 0), "too many"), (0.5, "integer"), ((0, 4), "out of")]:
        with pytest.raises(InvalidModel, match=message):
            tenfold.Graph([x], x[key])
    with pytest.raises(InvalidModel, match="broadcast"):
        x[np.array([True])]


@pytest.mark.parametrize("symbolic", [False, True])
def test_einsum(symbolic):
    cases = {
        "ij,jk": [(2, 3), (3, 4)],
        "bij,bjk->bik": [(5, 2, 3), (5, 3, 4)],
        "...ij,...kj->...ki": [(5, 1, 2, 3), (6, 4, 3)],
        "ii": [(3, 3)],
        "iij->ji": [(3, 3, 2)],
        "i,j->ij": [(2,), (3,)],
        "ij,jk,kl,l->i": [(2, 3), (3, 4), (4, 5), (5,)],
        "ab,bc,ca,->": [(2, 3), (3, 4), (4, 2), ()],
    }
    for equation, shapes in cases.items():
        arrays = [whole(*shape) for shape in shapes]
        result = run(lambda *x, e=equation: ops.einsum(e, *x), *arrays, symbolic=symbolic)
        assert_same(result, np.einsum(equation, *arrays))


def test_einsum_contracts_in_a_good_order():
    graph = graph_of(lambda *x: ops.einsum("ij,jk,k->i", *x), floats(100, 100), floats(100, 100), floats(100))
    assert graph.flops() == 2 * 2 * 100 * 100
