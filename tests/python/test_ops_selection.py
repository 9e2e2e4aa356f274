"""Sorting, running reductions, and operators whose result's size depends on data, each compiled once."""

import numpy as np
import pytest

import tenfold
from onnx_models import (
    assert_close,
    assert_like_onnx_runtime,
    both_engines,
    compiled,
    normal,
    one_node,
    parse,
)


def with_ties(*shape, dtype=np.float32):
    return np.round(normal(*shape) * 3).astype(dtype)


@both_engines
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("k", "axis"), [(0, 1), (1, 0), (1, -1), (2, 0), (5, 1), (7, 2)])
def test_top_k_is_stable_and_puts_nan_above_all(k, axis, largest, engine):
    model = engine(
        one_node("TopK", {"x": normal(1, 1, 1)}, [k], dynamic=True, outputs=2, axis=axis, largest=largest)
    )
    for shape in [(2, 5, 7), (3, 40, 65)]:
        x = with_ties(*shape)
        x[x == 4], x[x == -4] = np.nan, -np.inf
        key = np.nan_to_num(x, nan=100, neginf=-100)
        order = np.argsort(-key if largest else key, axis, kind="stable").take(range(k), axis)
        values, places = model({"x": x})
        assert_close(places, order)
        assert_close(values, np.take_along_axis(x, order, axis))


def test_sorting_whole_rows_of_any_length():
    graph = "(int64[m, n] x) => (y, i) { k = Shape <start = 1> (x) y, i = TopK <largest = 0> (x, k) }"
    model = compiled(parse(graph))
    for length in [*range(18), 31, 32, 33, 1000]:
        x = with_ties(3, length, dtype=np.int64) + 2**60
        assert_close(model({"x": x})[1], np.argsort(x, kind="stable"))


def test_a_row_shorter_than_k_fails_that_call():
    model = compiled(one_node("TopK", {"x": normal(1)}, [3], dynamic=True, outputs=2))
    with pytest.raises(tenfold.InvalidInput, match="cannot take the top 3 of 2 elements"):
        model({"x": normal(2)})


@both_engines
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.bool_])
def test_nonzero(dtype, engine):
    model = engine(one_node("NonZero", {"x": np.zeros((1, 1, 1), dtype)}, dynamic=True))
    for x in [with_ties(3, 5, 19), np.zeros((2, 2, 2)), np.ones((2, 1, 3)), np.ones((2, 0, 3))]:
        assert_close(model({"x": x.astype(dtype)})[0], np.array(np.nonzero(x)))


def test_a_size_from_data_flows_through_later_nodes():
    graph = """(float[n, 4] x, bool[n] keep) => (float[] y, int64[] size, float[] total) {
        rows = Compress <axis = 0> (x, keep)
        y = MatMul(rows, w)
        size = Shape(y)
        total = ReduceSum(y)
    }"""
    feeds = [{"x": normal(n, 4), "keep": normal(n) > bar} for n, bar in [(9, 0), (70, 1), (3, -9), (3, 9)]]
    weight = normal(4, 3)
    model = compiled(parse(graph, w=weight))
    for feed in feeds:
        y, size, total = model(feed)
        assert_close(y, feed["x"][feed["keep"]] @ weight)
        assert tuple(size) == y.shape
        assert_close(total, y.sum(keepdims=True), atol=1e-5)


def test_a_condition_that_holds_beyond_the_axis_fails_that_call():
    feed = {"x": normal(3), "keep": np.array([True, False, False, True])}
    with pytest.raises(tenfold.InvalidInput, match="index 3 is out of range"):
        compiled(one_node("Compress", feed))(feed)


@both_engines
@pytest.mark.parametrize("in_order", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_unique(axis, in_order, engine):
    attributes = {} if axis is None else {"axis": axis}
    model = engine(
        one_node("Unique", {"x": normal(1, 1)}, dynamic=True, outputs=4, sorted=in_order, **attributes)
    )
    for shape in [(1, 1), (40, 2), (2, 33), (0, 0)]:
        x = np.clip(with_ties(*shape), -1, 2)
        _, first, which, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(first)) if in_order else np.argsort(first)
        expected = x.take(first[order], axis), first[order], np.argsort(order)[which.ravel()], counts[order]
        for actual, wanted in zip(model({"x": x}), expected, strict=True):
            assert_close(actual, wanted)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("limits", [([5], [0.3], [0.5]), ([2**63 - 1], [0.1], None), ([0], None, None)])
def test_non_max_suppression(limits, centred):
    constants = [value and np.array(value, type_) for value, type_ in zip(limits, "qff", strict=True)]
    feeds = [
        {"boxes": np.abs(normal(images, boxes, 4)), "scores": with_ties(images, classes, boxes)}
        for images, classes, boxes in [(1, 1, 1), (2, 3, 150), (1, 2, 0)]
    ]
    model = one_node("NonMaxSuppression", feeds[0], *constants, dynamic=True, center_point_box=centred)
    assert_like_onnx_runtime(model, *feeds)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 1)])
def test_running_sums_of_any_length(axis, exclusive, reverse):
    feeds = [{"x": with_ties(*shape)} for shape in [(3, 70, 19), (1, 1, 1), (20, 2, 300), (2, 0, 2)]]
    model = one_node("CumSum", feeds[0], axis, dynamic=True, exclusive=exclusive, reverse=reverse)
    assert_like_onnx_runtime(model, *feeds)


def test_a_long_running_sum_stays_accurate():
    x = np.full(1_000_000, 0.1, np.float32)
    assert_close(compiled(one_node("CumSum", {"x": x}, 0))({"x": x})[0], np.cumsum(x, dtype=np.float64), 1e-7)


def test_running_products_and_log_sums():
    x = normal(3, 50)
    assert_close(compiled(one_node("CumProd", {"x": x}, 1, opset=26))({"x": x})[0], np.cumprod(x, 1))
    x = x * 100
    x[0, :20], x[1, 30], x[2, 40] = -np.inf, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp.accumulate(x.astype(np.float64), 1)
    assert_close(compiled(one_node("LogCumSumExp", {"x": x}, opset=29, axis=1))({"x": x})[0], expected)


@both_engines
def test_determinants(engine):
    model = engine(one_node("Det", {"x": normal(1, 1, 1)}, dynamic=True))
    for x in [
        normal(5, 9, 9),
        normal(2, 1, 1),
        normal(2, 0, 0),
        np.float32([np.eye(3)[::-1], np.ones((3, 3))]),
    ]:
        assert_close(model({"x": x})[0], np.linalg.det(x.astype(np.float64)))


def test_reversed_prefixes():
    feed = {"x": normal(3, 5, 2), "lengths": np.array([5, 0, 2])}
    model = one_node("ReverseSequence", feed, dynamic=True, time_axis=1, batch_axis=0)
    expected = np.stack([feed["x"][0, ::-1], feed["x"][1], feed["x"][2, [1, 0, 2, 3, 4]]])
    assert_close(compiled(model)(feed)[0], expected)
    with pytest.raises(tenfold.InvalidInput, match="length 6 is out of range"):
        compiled(model)(feed | {"lengths": np.array([6, 1, 1])})
