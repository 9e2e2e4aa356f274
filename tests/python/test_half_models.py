"""Models in 16 bits keep float32 between their operators."""

import numpy as np
import onnx.parser
import pytest

import tenfold
from formula_runs import assert_same, floats


def parse(text, **constants):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 17]> g ' + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float16(v), k) for k, v in constants.items()
    )
    return model


def test_a_layer_norm_that_is_spelled_out_survives_a_square_beyond_float16(target):
    text = """(float16[n, 64] x) => (float16[n, 64] y) {
      mean = ReduceMean<axes = [-1]>(x)  centred = Sub(x, mean)  squares = Pow(centred, two)
      variance = ReduceMean<axes = [-1]>(squares)  deviation = Sqrt(variance)
      y = Div(centred, deviation) }"""
    x = floats(2, 64, dtype="float16")
    x[1, 7] = 800
    wide = x.astype("float64")
    expected = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)
    assert_same(tenfold.compile(parse(text, two=2))(x), expected.astype("float16"), 1e-3)


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("b = Identity(a)", 300),
        ("t = Transpose(a)  b = Transpose(t)", 300),
        ("b = MatMul(a, one)", 300),
        ("w = Cast<to = 1>(a)  b = Cast<to = 10>(w)", np.inf),
    ],
)
def test_only_a_cast_rounds(between, expected):
    model = parse(
        f"(float16[1, 1] x) => (float16[1, 1] y) {{ a = Mul(x, x)  {between}  y = Div(b, x) }}", one=[[1]]
    )
    x = np.float16([[300]])
    assert tenfold.compile(model)(x).item() == tenfold.interpret(model, {"x": x})["y"].item() == expected


def test_the_body_of_a_branch_keeps_float32_too():
    text = """(float16[1] x, bool c) => (float16[1] y) { y = If(c) <
      then_branch = t () => (float16[1] b) { a = Mul(x, x)  b = Div(a, x) },
      else_branch = e () => (float16[1] same) { same = Identity(x) }> }"""
    assert tenfold.compile(parse(text))(np.float16([300]), np.array(True)).item() == 300


def test_convolutions_take_the_fastest_form_of_each_target():
    text = """(float16[1, 64, 28, 28] x) => (float16[1, 64, 28, 28] y) {
      a = Conv<pads = [1, 1, 1, 1]>(x, w)  b = Relu(a)  y = Conv<pads = [1, 1, 1, 1]>(b, w) }"""
    model = parse(text, w=floats(64, 64, 3, 3) / 24)
    assert tenfold.emit(model, "schedule", target="x86-64-v4").count(" winograd_product: ") == 2
    assert tenfold.emit(model, "schedule", target="cuda-sm90").count("mma from") == 2


def test_pytorch_keeps_float32_within_a_chain_until_a_cast():
    torch = pytest.importorskip("torch")

    def chain(x):
        squares = (x * x).T.unsqueeze(0)
        return x / squares.mean(1).sqrt(), squares.float(), squares.float().half() / 300

    results = torch.compile(chain, backend="tenfold")(torch.full((2, 2), 300.0, dtype=torch.float16))
    assert [result.unique().tolist() for result in results] == [[1], [90000], [np.inf]]
