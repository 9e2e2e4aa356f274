"""What the planner makes of typical formulas: its structure, and its answers at sizes that reach it."""

import re

import numpy as np
import pytest

import tenfold
from onnx_models import normal
from tenfold import Graph, ops, te

TARGET = "x86-64-v4"


def kernels(graph):
    return re.findall(r"^#\d+ (\w+).*, kernel,", tenfold.emit(graph, "schedule", target=TARGET), re.MULTILINE)


def test_attention_is_one_kernel_apart_from_packing():
    q, k, v = (te.placeholder((6, 1500, 64), name=name) for name in "qkv")
    graph = Graph([q, k, v], [ops.softmax(q @ k.transpose(0, 2, 1)) @ v])
    assert [name for name in kernels(graph) if name != "pack"] == ["matmul"]


def test_a_mask_that_is_computed_late_still_joins_the_product():
    a, b = te.placeholder((12, 128, 64), name="a"), te.placeholder((12, 64, 128), name="b")
    keep = te.placeholder((128, 128), "bool", name="keep")
    graph = Graph([a, b, keep], [a @ b + ops.log(keep.astype("float32"))])
    assert re.search(r"add: .*epilogue of", tenfold.emit(graph, "schedule", target=TARGET))
    feed = normal(12, 128, 64), normal(12, 64, 128), normal(128, 128) > 0
    expected = np.where(feed[2], feed[0] @ feed[1], -np.inf)
    np.testing.assert_allclose(tenfold.compile(graph)(*feed), expected, atol=1e-4)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (70, 3), (64, 48), (37, 101)])
def test_transposes_by_runs(shape, dtype, dynamic):
    x = te.placeholder((te.dim("n"), te.dim("m")) if dynamic else shape, dtype, name="x")
    array = (100 * normal(*shape)).astype(dtype)
    np.testing.assert_array_equal(tenfold.compile(Graph([x], [x.T]))(array), array.T)


@pytest.mark.parametrize("mode", ["update", "add"])
@pytest.mark.parametrize("rows", [1, 2, 37, 9000])
def test_a_scatter_in_parts_applies_duplicates_in_order(mode, rows):
    data, count = te.placeholder((rows, 40), name="data"), te.dim("count")
    indices, updates = te.placeholder((count, 1), "int64", name="i"), te.placeholder((count, 40), name="u")
    graph = Graph([data, indices, updates], [ops.scatter_nd(data, indices, updates, mode=mode)])
    assert "own[" in tenfold.emit(graph, "loops", target=TARGET)
    models = [tenfold.compile(graph, threads=threads) for threads in (1, 2)]
    for length in (0, 1, 2048, 5001):
        start, values = normal(rows, 40), normal(length, 40, seed=1)
        places = np.random.default_rng(length).integers(-rows, rows, (length, 1))
        expected = start.copy()
        for (place,), row in zip(places, values, strict=True):
            expected[place] = expected[place] + row if mode == "add" else row
        for model in models:
            np.testing.assert_array_equal(model(start, places, values), expected)
    with pytest.raises(tenfold.InvalidInput, match=f"index {rows} is out of range"):
        models[1](start, np.full((1, 1), rows), values[:1])


@pytest.mark.parametrize("rows", [1, 5, 33, 130, 700])
def test_large_weights_by_blocks_of_rows(rows):
    weights, x = normal(640, 650), te.placeholder((te.dim("rows", 128), 640), name="x")
    graph = Graph([x], [x @ weights])
    assert "prefetch" in tenfold.emit(graph, "loops", target=TARGET)
    array = normal(rows, 640)
    np.testing.assert_allclose(tenfold.compile(graph)(array), array.astype(np.float64) @ weights, atol=5e-4)


@pytest.mark.parametrize(("taps", "groups"), [(1, 1), (3, 1), (3, 3), (3, 24)])
def test_a_large_image_leaves_in_the_callers_layout(taps, groups):
    """With 3 groups, a vector spans two of them, and the last is partly empty."""
    x, weights = te.placeholder((2, 24, 37, 45), name="x"), normal(24, 24 // groups, taps, taps) / 8
    y = ops.conv(
        ops.relu(ops.conv(x, normal(24, 24, 1, 1) / 4)), weights, pads=[taps // 2] * 4, groups=groups
    )
    graph, feed = Graph([x], [y, ops.tanh(y)]), {"x": normal(2, 24, 37, 45)}
    for name, expected in tenfold.interpret(graph, feed).items():
        np.testing.assert_allclose(tenfold.compile(graph).run(feed)[name], expected, atol=1e-4)
