"""RNN, GRU and LSTM beside ONNX Runtime."""

import re

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tenfold
from onnx_models import assert_close, assert_like_onnx_runtime, compiled, normal
from tenfold import ops, te

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5


def layer(op, hidden, optional="", stored=True, dtype=np.float32, **attributes):
    """A model of any time and batch, and a function from those to a feed. `optional` is a part of BLHCP."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[op] * hidden
    shapes = {"W": (rows, FEATURES), "R": (rows, hidden), "B": (2 * rows,), "P": (3 * hidden,)}
    weights = {
        name: (normal(directions, *shape) * 0.7 / np.sqrt(hidden)).astype(dtype)
        for name, shape in shapes.items()
        if name in "WR" + optional
    }
    order = slice(None, None, -1 if attributes.get("layout") else 1)
    state = (*(directions, "batch")[order], hidden)
    inputs = {"X": (*("time", "batch")[order], FEATURES), "L": ("batch",), "H": state, "C": state}
    inputs = {name: shape for name, shape in inputs.items() if name in "X" + optional}
    inputs |= {} if stored else {name: value.shape for name, value in weights.items()}

    def feed(time, batch):
        sizes = {"time": time, "batch": batch}
        values = {
            name: normal(*(sizes.get(d, d) for d in shape), dtype=dtype, seed=ord(name))
            for name, shape in inputs.items()
        }
        values |= {"L": (time - np.arange(batch) % (time + 1)).astype(np.int32)} if "L" in inputs else {}
        return values | ({} if stored else weights)

    names = [name if name in "XWR" + optional else "" for name in ("XWRBLHCP" if op == "LSTM" else "XWRBLH")]
    outputs = ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, hidden_size=hidden, **attributes)],
        "g",
        [helper.make_tensor_value_info(n, 6 if n == "L" else element, s) for n, s in inputs.items()],
        [helper.make_tensor_value_info(name, element, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in weights.items() if stored],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), feed


@pytest.mark.parametrize(
    ("op", "hidden", "optional", "attributes"),
    [
        ("RNN", 3, "", {}),
        ("RNN", 40, "BLH", {"direction": "bidirectional", "activations": ["Relu", "Softsign"]}),
        ("RNN", 64, "B", {"direction": "reverse", "clip": 0.3}),
        ("GRU", 1, "", {}),
        ("GRU", 70, "BLH", {"direction": "bidirectional"}),
        ("GRU", 64, "BH", {"linear_before_reset": 1, "direction": "reverse", "clip": 0.5}),
        ("LSTM", 128, "B", {}),
        ("LSTM", 33, "BLHCP", {"direction": "bidirectional"}),
        ("LSTM", 7, "BCP", {"input_forget": 1, "clip": 0.4}),
        ("LSTM", 40, "BL", {"stored": False, "direction": "reverse"}),
        (
            "LSTM",
            6,
            "B",
            {
                "direction": "bidirectional",
                "activations": ["HardSigmoid", "ScaledTanh", "Softplus", "Affine", "LeakyRelu", "Elu"],
                "activation_alpha": [0.3, 1.5, 0.2, 0.1, 0.8],
                "activation_beta": [0.4, 0.7, 0.5],
            },
        ),
    ],
)
def test_like_onnx_runtime_at_any_size(op, hidden, optional, attributes):
    model, feed = layer(op, hidden, optional, **attributes)
    assert_like_onnx_runtime(model, feed(1, 1), feed(4, 1), feed(5, 3), feed(3, 17))


@pytest.mark.parametrize("op", GATES)
def test_batch_first(op):
    """ONNX Runtime refuses this layout, so it is compared with the other one."""
    model, feed = layer(op, 6, "BLH", direction="bidirectional", layout=1)
    given = feed(4, 3)
    swapped = {name: x if name == "L" else x.swapaxes(0, 1) for name, x in given.items()}
    y, *states = compiled(layer(op, 6, "BLH", direction="bidirectional")[0])(swapped)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for actual, wanted in zip(compiled(model)(given), expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-3), (np.float64, 1e-12)])
def test_other_floats(dtype, tolerance):
    model, feed = layer("LSTM", 6, "BHC", dtype=dtype)
    expected = ReferenceEvaluator(model).run(None, feed(4, 2))
    for actual, wanted in zip(compiled(model)(feed(4, 2)), expected, strict=True):
        assert actual.dtype == dtype
        assert_close(actual, wanted, tolerance, tolerance)


def test_no_steps_and_bad_lengths():
    model, feed = layer("GRU", 4, "LH")
    run = compiled(model)
    assert [y.shape for y in run(feed(0, 2))] == [(0, 1, 2, 4), (1, 2, 4)]
    assert [y.shape for y in run(feed(3, 0))] == [(3, 1, 0, 4), (1, 0, 4)]
    for length in (-1, 4):
        with pytest.raises(tenfold.InvalidInput, match=f"sequence length {length}"):
            run(feed(3, 1) | {"L": np.array([length], np.int32)})


def test_unknown_activation_is_named():
    with pytest.raises(tenfold.InvalidModel, match='no activation "swish"'):
        tenfold.compile(layer("RNN", 4, activations=["Swish"])[0])


@pytest.mark.parametrize(("op", "attributes"), [("LSTM", {}), ("GRU", {"linear_before_reset": 1})])
@pytest.mark.parametrize("dims", [{}, {"batch": 1}, {"batch": 8}])
@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_a_step_is_one_launch(op, attributes, dims, target):
    text = tenfold.emit(layer(op, 256, "B", **attributes)[0], "loops", dims=dims, target=target)
    step = text.split("for iteration in")[1].splitlines()
    assert sum(line.startswith("    launch") for line in step) == 1


def test_transposed_rows_are_found_outside_the_inner_loop():
    x = te.placeholder((te.dim("batch"), 100, 128), name="x")
    graph = tenfold.Graph([x], [ops.lstm(x.transpose(1, 0, 2), normal(256, 128), normal(256, 64))[0]])
    assembly = tenfold.emit(graph, "asm", target="x86-64-v4")
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1$", assembly, re.MULTILINE)
    multiplying = "".join(body for _, body in loops)
    assert re.search(r"prefetch", multiplying), "the projection's inner loop is one block"
    assert not re.search(r"\bdiv[lq]\b", multiplying)
