"""Operators that move elements, compiled for dynamic shapes, against NumPy."""

import itertools

import numpy as np
import pytest

import tenfold
from onnx_models import assert_close, assert_like_onnx_runtime, compiled, normal, one_node, parse

LEAST, MOST = -(2**63), 2**63 - 1


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ((2, 3, 4), (6, 4)),
        ((2, 3, 4), (4, 3, 2)),
        ((2, 3, 4), (1, 2, 1, -1, 1)),
        ((6, 5, 4), (2, 3, 5, 2, 2)),
        ((1, 1), ()),
        ((7, 1, 3), (-1,)),
    ],
)
def test_reshape_keeps_row_major_order(shape, target, dynamic):
    feed = {"x": counting(*shape)}
    model = one_node("Reshape", feed, np.array(target, np.int64), dynamic=dynamic)
    assert_close(compiled(model)(feed)[0], feed["x"].reshape(target), 0, 0)


def test_inferred_size_is_fixed_and_serves_an_empty_batch():
    model = tenfold.compile(
        parse("(float[b,s,12] x) => (y) <int64[4] to = {0,0,-1,4}> { y = Reshape(x, to) }")
    )
    assert tuple(model.outputs[0].shape) == ("b", "s", 3, 4)
    assert model(counting(0, 5, 12)).shape == (0, 5, 3, 4)


def test_reshape_that_cannot_fit_fails_that_call():
    model = compiled(one_node("Reshape", {"x": counting(4)}, [-1, 4], dynamic=True))
    with pytest.raises(tenfold.InvalidInput, match=r"cannot reshape .* which has 7 elements, to \[-1, 4\]"):
        model({"x": counting(7)})
    assert model({"x": counting(8)})[0].shape == (2, 4)


@pytest.mark.parametrize("step", [1, 3, -1, -2, MOST, LEAST])
def test_slice_is_pythons(step):
    places = [LEAST, -3, -1, 0, 2, 9, MOST]
    ranges = [
        (start, stop) for start, stop in itertools.product(places, places) if step > 0 or start != LEAST
    ]
    nodes = " ".join(f"y{i} = Slice(x, start{i}, stop{i}, axis, step)" for i in range(len(ranges)))
    bounds = {
        f"{end}{i}": np.array([at])
        for i, both in enumerate(ranges)
        for end, at in zip(("start", "stop"), both, strict=True)
    }
    outputs = ", ".join(f"y{i}" for i in range(len(ranges)))
    model = compiled(
        parse(
            f"(float[n] x) => ({outputs}) {{ {nodes} }}", axis=np.array([0]), step=np.array([step]), **bounds
        )
    )
    for size in (0, 3, 4, 23):
        x = counting(size)
        assert [y.tolist() for y in model({"x": x})] == [
            x[start:stop:step].tolist() for start, stop in ranges
        ]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_may_be_wider_than_the_axis(mode):
    model = compiled(one_node("Pad", {"x": counting(1, 1)}, [1, 7, 2, 0], opset=19, dynamic=True, mode=mode))
    for shape in [(1, 1), (2, 3), (5, 19)]:
        x = counting(*shape) + 1
        assert_close(model({"x": x})[0], np.pad(x, [(1, 2), (7, 0)], mode), 0, 0)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_negative_pads_crop_first(mode):
    feed = {"x": counting(5, 6) + 1}
    (y,) = compiled(one_node("Pad", feed, [-2, 2, 1, -1], mode=mode))(feed)
    assert_close(y, np.pad(feed["x"][2:, :-1], [(0, 1), (2, 0)], mode), 0, 0)


def test_concat_of_dynamic_parts():
    model = compiled(one_node("Concat", dict.fromkeys("abc", counting(1, 1)), dynamic=True, axis=1))
    for widths in [(1, 2, 3), (0, 19, 0), (17, 0, 33), (0, 0, 0)]:
        feed = {name: normal(2, width) for name, width in zip("abc", widths, strict=True)}
        assert_close(model(feed)[0], np.concatenate(list(feed.values()), axis=1), 0, 0)
    with pytest.raises(tenfold.InvalidInput, match="2 and 3 differ"):
        model({"a": normal(2, 1), "b": normal(3, 1), "c": normal(2, 1)})


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_checks_each_index(axis, index_type):
    x = counting(4, 4, 4)
    indices = np.array([[3, -4, 0], [-1, 2, 2]], index_type)
    model = compiled(one_node("Gather", {"x": x, "i": indices}, dynamic=True, axis=axis))
    for bad in (4, -5, np.iinfo(index_type).min, np.iinfo(index_type).max):
        with pytest.raises(tenfold.InvalidInput, match=f"index {bad} is out of range for an axis of size 4"):
            model({"x": x, "i": np.array([[0, bad]], index_type)})
    assert_close(model({"x": x, "i": indices})[0], np.take(x, indices, axis), 0, 0)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("reduction", "combine"),
    [
        ("none", lambda _, new: new),
        ("add", np.add),
        ("mul", np.multiply),
        ("min", np.minimum),
        ("max", np.maximum),
    ],
)
def test_scatter_applies_duplicates_in_order(reduction, combine, threads):
    indices = np.random.default_rng(0).integers([-13, -7], [13, 7], (3000, 2))
    feed = {"data": normal(13, 7, 37), "indices": indices, "updates": 1 + normal(3000, 37) / 8}
    expected = feed["data"].copy()
    for (row, column), update in zip(indices, feed["updates"], strict=True):
        expected[row, column] = combine(expected[row, column], update)
    model = tenfold.compile(one_node("ScatterND", feed, reduction=reduction), threads=threads)
    assert_close(model(*feed.values()), expected, 0, 0)


def test_scatter_of_gathered_rows_by_expanded_indices():
    model = parse("""(float[50,19] x, int64[e] sources, int64[e] targets, float[9,19] start) => (y)
        <int64[1] one = {1}> {
            rows = Gather(x, sources)
            column = Unsqueeze(targets, one)
            shape = Shape(rows)
            everywhere = Expand(column, shape)
            y = ScatterElements<reduction = "add">(start, everywhere, rows)
        }""")
    edges = [np.random.default_rng(0).integers([50, 9], size=(count, 2)).T for count in (1, 300)]
    assert_like_onnx_runtime(
        model, *({"x": normal(50, 19), "sources": s, "targets": t, "start": normal(9, 19)} for s, t in edges)
    )
