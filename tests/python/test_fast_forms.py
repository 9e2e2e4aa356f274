"""The quicker forms of operators on a CPU, at sizes that reach them, against their definitions."""

import itertools

import numpy as np
import pytest

import tenfold
from onnx_models import assert_close, normal
from tenfold import Graph, ops, te

TARGET = "x86-64-v4"
static_and_dynamic = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def graph_of(function, array, dynamic=False):
    shape = [te.dim(f"n{d}", 200) for d in range(array.ndim)] if dynamic else array.shape
    x = te.placeholder(shape, array.dtype, name="x")
    return Graph([x], function(x))


def assert_as_defined(graph, *arrays, tolerance=0):
    model = tenfold.compile(graph)
    for array in arrays:
        actual = model.run({"x": array})
        for name, expected in tenfold.interpret(graph, {"x": array}).items():
            assert_close(actual[name], expected, tolerance, tolerance)


def with_special_floats(array):
    array.flat[3::17], array.flat[5::23], array.flat[7::29] = 0.0, -0.0, np.nan
    array.flat[11::31], array.flat[13::37] = np.inf, -np.inf
    return array


@static_and_dynamic
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
@pytest.mark.parametrize("shape", [(2, 9, 3, 7), (1, 1030, 1, 5), (1, 11, 3, 700)])
def test_running_sums_down_columns(shape, dtype, dynamic):
    """Small integers add up exactly."""
    array = normal(*shape).round().astype(dtype)
    modes = list(itertools.product([False, True], repeat=2))
    model = tenfold.compile(graph_of(lambda x: [ops.cumsum(x, 1, *mode) for mode in modes], array, dynamic))
    for x in [array, array[:, :0], array[:, :1], array[..., :0]] if dynamic else [array]:
        forward, backward = x.cumsum(1), x[:, ::-1].cumsum(1)[:, ::-1]
        for actual, expected in zip(model(x), [forward, backward, forward - x, backward - x], strict=True):
            np.testing.assert_array_equal(actual, expected)


def test_a_long_running_sum_of_columns_keeps_its_digits():
    array = np.full((100_000, 2), 0.1, "float32")
    model = tenfold.compile(graph_of(lambda x: ops.cumsum(x, 0), array, dynamic=True))
    assert_close(model(array), array.cumsum(0, "float64"), 1e-7, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64", "uint8"])
@pytest.mark.parametrize("shape", [(3, 50), (37, 2), (2, 0)])
def test_short_sorts_keep_ties_in_order(shape, dtype):
    array = (2 * normal(*shape)).round().astype("int64").astype(dtype)
    forms = list(itertools.product([0, 1], [False, True]))
    graph = graph_of(lambda x: [ops.argsort(x, axis, descending=down) for axis, down in forms], array)
    assert "runs" not in tenfold.emit(graph, "loops")
    assert_as_defined(graph, with_special_floats(array) if array.dtype.kind == "f" else array)


@static_and_dynamic
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 3, 21, 70), {"size": (3, 3), "strides": (2, 2), "pads": (1, 1, 1, 1)}),
        ((1, 2, 9, 20), {"size": (2, 4), "dilations": (3, 1), "pads": (2, 0, 1, 3)}),
        ((1, 2, 5, 6, 7), {"size": (2, 3, 2), "strides": (2, 2, 3), "ceil_mode": True}),
        ((1, 17, 8, 9), {"size": (5, 5), "pads": (2, 2, 2, 2)}),
    ],
)
def test_pools_by_one_axis_at_a_time(shape, window, dynamic):
    def pools(x):
        return [ops.max_pool(x, **window), ops.average_pool(x, **window), ops.max_pool(-x, **window)]

    array = normal(*shape)
    special = array.copy()
    special.flat[5::97], special.flat[9::101] = np.nan, -np.inf
    assert_as_defined(graph_of(pools, array, dynamic), array, special, tolerance=1e-5)


@static_and_dynamic
@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_the_interior_of_a_row_has_no_selects(mode, dynamic):
    def bordered(x):
        return [ops.pad(x, (1, 3), (2, 20), mode), ops.concatenate([x[:, :5], x], 1)]

    array = normal(3, 150)
    graph = graph_of(bordered, array, dynamic)
    assert "else:" in tenfold.emit(graph, "loops", target=TARGET)
    assert_as_defined(graph, array, *([normal(4, width) for width in (2, 21, 48, 61)] if dynamic else []))


@pytest.mark.parametrize(
    ("size", "strides", "groups"),
    [((3, 3), (2, 2), 1), ((5, 2), (3, 3), 2), ((1, 4), (2, 2), 1), ((7,), (4,), 4)],
)
def test_a_transposed_convolution_whose_stride_does_not_divide_its_window(size, strides, groups):
    array, weights = normal(2, 4, *[6, 5][: len(size)]), normal(4, 3, *size)
    pads = [1, 0, 0, -1] if len(size) == 2 else [2, 1]
    graph = graph_of(
        lambda x: ops.conv_transpose(x, weights, normal(3 * groups), strides, pads, groups=groups), array
    )
    assert "interleave" in tenfold.emit(graph, "schedule")
    special = array.copy()
    special.flat[7] = np.inf  # It must meet no tap that is not the window's.
    assert_as_defined(graph, array, special, tolerance=1e-5)


@pytest.mark.parametrize("function", [ops.softmax, ops.log_softmax])
def test_rows_that_are_read_again_stay_in_cache(function):
    schedule = tenfold.emit(graph_of(function, np.empty((1024, 1024), "float32")), "loops", target=TARGET)
    assert schedule.count("launch") == 1
    assert int(schedule.rpartition(" with ")[2].split()[0]) >= 128


@pytest.mark.parametrize("target", ["x86-64-v2", "host"])
def test_every_float16_converts_as_in_numpy(target):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    with np.errstate(all="ignore"):
        wide = np.sort(halves).astype("float32")
        ties = wide[:-1] / 2 + wide[1:] / 2
        singles = np.concatenate([ties, np.nextafter(ties, np.inf), np.float32([65519.996, 65520, 1e9])])
        for array, dtype in [(halves, "float32"), (singles, "float16")]:
            model = tenfold.compile(graph_of(lambda x, dtype=dtype: x.astype(dtype), array), target=target)
            np.testing.assert_array_equal(model(array), array.astype(dtype))
