"""Sizes and constants at which a shortcut of the compiler would show."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tenfold
from formula_runs import assert_same, floats, rng, run, whole
from tenfold import ops, te


@pytest.mark.parametrize("select", ["gather", "sort"])
def test_padding_guards_the_indices_that_a_window_reads(select, target):
    x, indices = whole(4, 31, 17, 7), rng.integers(0, 4, (3, 31, 17, 7))

    def build(x, indices):
        picked = ops.gather_elements(x, *((indices, 0) if select == "gather" else (ops.argsort(x, 1), 1)))
        filters = np.ones((2, 31, 3, 3), "float32")
        return [ops.max_pool(picked, [3, 3], pads=[1] * 4), ops.conv(picked, filters, pads=[1] * 4)]

    def windows(fill):
        picked = np.take_along_axis(x, indices, 0) if select == "gather" else np.sort(x, 1)
        padded = np.pad(picked, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
        return sliding_window_view(padded, (3, 3), (2, 3))

    sums = windows(0).sum((1, 4, 5))[:, None].repeat(2, 1)
    assert_same(run(build, x, indices), [windows(-np.inf).max((4, 5)), sums])


def test_a_product_of_named_depth_is_summed_in_blocks(target):
    x = te.placeholder(("n", 8))
    model = tenfold.compile(tenfold.Graph([x], [x.T @ x]))
    data = np.full((1_000_000, 8), 1.1, "float32")
    np.testing.assert_allclose(model(data), 1e6 * np.float64(data[0, 0]) ** 2, rtol=1e-4)


def test_few_columns_of_a_named_depth_are_not_padded_to_a_panel():
    a, b = te.placeholder(("rows", "depth")), te.placeholder(("depth", "columns"))
    graph = tenfold.Graph([a, b], [a @ b])
    elements = re.search(r"operand: float32\[(.*)\] in workspace", tenfold.emit(graph, "loops"))[1]
    assert eval(elements.replace("/", "//"), {"depth": 1000, "columns": 1}) < 1100
    model = tenfold.compile(graph)
    for columns in 1, 3, 17, 64, 65, 200:
        x, y = whole(7, 5000), whole(5000, columns)
        assert_same(model(x, y), x @ y)


@pytest.mark.parametrize(
    ("after", "constant"),
    [
        (lambda m, c: m / c, 0),
        (lambda m, c: m * c, np.inf),
        (lambda m, c: 1 / (m * c), 0),
        (lambda m, c: m * c, 3e38),
        (lambda m, c: m / c, 1e-39),
        (lambda m, c: m + c - c, 3 << 22),
        (lambda m, c: (m.reshape(2, 1) * c[0]).T, np.inf),
    ],
)
def test_a_constant_that_the_weights_cannot_take_stays_outside(after, constant):
    x, w = np.float32([[1.25, -1.5]]), np.float32([[3, 1], [3, 4]])
    c = np.full(2, constant, "float32")
    with np.errstate(all="ignore"):
        assert_same(run(lambda x: after(x @ w, c), x), after(x @ w, c))


def test_a_batch_norm_without_variance_or_epsilon():
    x, w, ones = floats(3, 2), floats(2, 2), np.ones(2, "float32")
    result = run(lambda x: ops.batch_norm(x @ w, ones, ones, 0 * ones, 0 * ones, epsilon=0), x)
    assert_same(result, np.float32(np.inf) * (x @ w))


@pytest.mark.parametrize("table", [[1.0], [1.0, 1.0], [2.0] * 5000])
def test_a_lookup_among_equal_elements_refuses_a_bad_index(table, target):
    index = te.placeholder((1,), "int64")
    model = tenfold.compile(tenfold.Graph([index], [ops.take(np.float32(table), index) + 1]))
    assert model([0]) == table[0] + 1
    with pytest.raises(tenfold.InvalidInput, match="index 9000"):
        model([9000])
