"""Operators whose older versions are written differently, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.defs import get_schema
from onnx.helper import make_opsetid

import tenfold
from onnx_models import assert_like_onnx_runtime, normal, one_node, parse

STATISTICS = [normal(4), normal(4, seed=1), normal(4, seed=2), np.abs(normal(4))]


@pytest.mark.parametrize(
    ("op", "opset", "constants", "attributes"),
    [
        ("BatchNormalization", 7, STATISTICS, {"spatial": 1, "momentum": 0.5}),
        ("Clip", 7, [], {"min": -0.5}),
        ("Clip", 11, [None, np.float32(0.5)], {}),
        ("Dropout", 7, [], {"ratio": 0.3}),
        ("Flatten", 9, [], {"axis": 4}),
        ("GlobalLpPool", 7, [], {"p": 3}),
        ("Hardmax", 11, [], {"axis": 2}),
        ("LogSoftmax", 7, [], {}),
        ("Pad", 7, [], {"pads": [0, 0, 1, 2, 0, 0, 3, 0], "value": 2.0}),
        ("ReduceMean", 13, [], {"axes": [1, -1], "keepdims": 0}),
        ("ReduceSum", 11, [], {"axes": [1]}),
        ("ReduceSum", 13, [[1]], {}),
        ("Resize", 10, [np.float32([1, 1, 0.6, 2.5])], {}),
        ("Resize", 10, [np.float32([1, 1, 0.6, 2.5])], {"mode": "linear"}),
        (
            "Resize",
            11,
            [np.float32([]), np.float32([]), [1, 4, 7, 4]],
            {"coordinate_transformation_mode": "tf_half_pixel_for_nn"},
        ),
        ("Slice", 9, [], {"starts": [1, -4], "ends": [2**31 - 1, -1], "axes": [1, 3]}),
        ("Split", 11, [], {"axis": 1, "split": [1, 3], "outputs": 2}),
        ("Split", 11, [], {"axis": -1, "outputs": 3}),
        ("Squeeze", 11, [], {"axes": [0]}),
        ("Squeeze", 13, [], {}),
        ("Unsqueeze", 11, [], {"axes": [-1, 1]}),
        ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 3.0]}),
        ("Upsample", 9, [np.float32([1, 1, 2, 1.5])], {"mode": "linear"}),
    ],
)
def test_version(op, opset, constants, attributes):
    feed = {"x": normal(1, 4, 5, 6)}
    assert_like_onnx_runtime(one_node(op, feed, *constants, opset=opset, **attributes), feed)


def test_sizes_that_went_through_int32():
    graph = """(float[n, m, 4] x) => (float[] y, float[] z, int32[] r) {
        wide = Shape(x)
        sizes = Cast <to = 6> (wide)
        n, m, four = Split <num_outputs = 3> (sizes)
        rows = Mul(n, m)
        half = Div(four, two)
        narrow = Concat <axis = 0> (rows, half, two)
        shape = Cast <to = 7> (narrow)
        y = Reshape(x, shape)
        start = Sub(m, two)
        z = Slice(x, start, m, one)
        first = Squeeze(one)
        last = Squeeze(m)
        r = Range(first, last, first)
    }"""
    model = parse(graph, one=np.int32([1]), two=np.int32([2]))
    assert_like_onnx_runtime(model, {"x": normal(2, 3, 4)}, {"x": normal(5, 1, 4)})
    assert "measure" not in {node.op for node in tenfold.Graph.from_onnx(model).nodes}


@pytest.mark.parametrize(
    ("opset", "dtype", "constants", "attributes"),
    [
        (9, "float32", [], {"min": 0.0}),
        (9, "float16", [], {"max": 0.0}),
        (11, "float32", [None, np.float32(1)], {}),
        (13, "float16", [], {}),
        (13, "float64", [0.0], {}),
    ],
)
def test_a_missing_bound_of_clip_is_the_largest_finite_value(opset, dtype, constants, attributes):
    feed = {"x": np.array([-np.inf, -2, 2, np.inf, np.nan], dtype)}
    assert_like_onnx_runtime(one_node("Clip", feed, *constants, opset=opset, **attributes), feed)


@pytest.mark.parametrize("op", ["Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "Shrink", "Swish"])
def test_defaults_are_those_of_the_schema_to_the_last_bit(op):
    feed = {"x": normal(20, dtype=np.float64)}
    bare, stated = (one_node(op, feed, opset=24) for _ in range(2))
    stated.graph.node[0].attribute.extend(a.default_value for a in get_schema(op, 24).attributes.values())
    np.testing.assert_array_equal(tenfold.interpret(bare, feed)["y0"], tenfold.interpret(stated, feed)["y0"])


@pytest.mark.parametrize("imports", [[("", 11), ("", 13)], [("ai.onnx", 13), ("", 11)]])
def test_the_highest_import_of_a_domain_holds(imports):
    feed = {"x": np.zeros((1, 2, 4), np.float32)}
    model = one_node("Softmax", feed)
    model.ClearField("opset_import")
    model.opset_import.extend(make_opsetid(*each) for each in imports)
    assert (tenfold.interpret(model, feed)["y0"] == 0.25).all()
