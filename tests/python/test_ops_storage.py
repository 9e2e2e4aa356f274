"""The 8-bit floats and narrower types against ml_dtypes, and the operators on quantized values."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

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

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FINITE_FLOATS = ["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
ALL = [*FLOATS, *FINITE_FLOATS, "float8_e8m0fnu", *INTEGERS]


def every_value(name):
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(name).bits
    return np.arange(2**bits, dtype=np.uint8).view(name)


def cast(engine, x, dtype, **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    (y,) = engine(one_node("Cast", {"x": x}, opset=28, to=to, **attributes))({"x": x})
    assert y.dtype == dtype
    return y


def assert_same_values(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


@both_engines
@pytest.mark.parametrize("name", ALL)
def test_every_value_converts_both_ways(name, engine):
    values = every_value(name)
    wide = cast(engine, values, np.float32)
    assert_same_values(wide, values)
    assert_same_values(cast(engine, wide, name, saturate=0), values)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", FLOATS + FINITE_FLOATS)
def test_rounding_at_and_beside_every_tie(name, saturate):
    values = every_value(name).astype(np.float32)
    values = np.sort(values[np.isfinite(values)])
    top, gap = values[-1], values[-1] - values[-2]
    ties = np.append((values[1:] + values[:-1]) / 2, np.float32([top + gap / 2, -top - gap / 2]))
    extremes = np.float32([np.inf, -np.inf, 3e38, 1e-45, -1e-45])
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), extremes])
    expected = (np.clip(x, -top, top) if saturate else x).astype(name)
    assert_same_values(cast(compiled, x, name, saturate=saturate), expected)


def test_a_float64_is_rounded_once():
    assert_same_values(cast(compiled, np.array([1.0625 + 1e-12]), "float8_e4m3fn"), np.array([1.125]))


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 8]), ("down", [1, 1, 1, 4]), ("nearest", [1, 1, 2, 8])]
)
def test_rounding_to_powers_of_two(mode, expected):
    actual = cast(compiled, np.float32([1, 1.25, 1.5, 7]), "float8_e8m0fnu", round_mode=mode)
    assert_same_values(actual, np.array(expected))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", ALL)
def test_stored_weights_are_unpacked_and_moved(name, raw):
    values = every_value(name)
    weight = np.resize(values[np.isfinite(values.astype(np.float32))][1:], (7, 5))
    number = helper.np_dtype_to_tensor_dtype(weight.dtype)
    model = parse("(int64[n] i) => (y) { t = Transpose(w) y = Gather(t, i) }", opset=28)
    stored = numpy_helper.from_array(weight, "w") if raw else helper.make_tensor("w", number, (7, 5), weight)
    model.graph.initializer.append(stored)
    assert_same_values(compiled(model)({"i": np.array([4, 0])})[0], numpy_helper.to_array(stored).T[[4, 0]])


def test_arithmetic_is_refused_by_type():
    feed = {"x": every_value("int4")}
    with pytest.raises(tenfold.InvalidModel, match="expected numbers, not int4"):
        compiled(one_node("Neg", feed))
    with pytest.raises(tenfold.InvalidInput, match="has type uint8, but the model takes int4"):
        compiled(one_node("Identity", feed))({"x": np.zeros(16, np.uint8)})


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def test_four_bit_weights_in_blocks():
    weight, scale = (integers(np.int8, 40, 19) >> 4).astype("int4"), normal(3, 19)
    graph = (
        "(float[n, 40] x) => (y) { w = DequantizeLinear <axis = 0, block_size = 16> (q, s) y = MatMul(x, w) }"
    )
    x = normal(5, 40)
    expected = x @ (weight.astype(np.float64) * np.repeat(scale, 16, 0)[:40])
    assert_close(compiled(parse(graph, 21, q=weight, s=scale))({"x": x})[0], expected, atol=1e-4)


def test_dynamic_quantization_and_an_integer_product():
    graph = """(float[n, 70] x) => (int32[n, 35] y, float s) {
        q, s, z = DynamicQuantizeLinear(x)
        y = MatMulInteger(q, w, z, origins)
    }"""
    model = parse(graph, w=integers(np.uint8, 70, 35), origins=integers(np.uint8, 35))
    assert_like_onnx_runtime(model, {"x": normal(1, 70)}, {"x": normal(13, 70)})


def test_quantized_convolution_with_a_scale_for_each_output():
    feed = {"x": integers(np.uint8, 2, 3, 9, 8)}
    weight = integers(np.uint8, 5, 3, 3, 3), np.float32(2.0 ** -np.arange(4, 9)), np.full(5, 120, np.uint8)
    constants = (
        np.float32(0.25),
        np.uint8(100),
        *weight,
        np.float32(2),
        np.uint8(128),
        np.arange(5, dtype="i4"),
    )
    assert_like_onnx_runtime(one_node("QLinearConv", feed, *constants, pads=[1, 0, 1, 2], dynamic=True), feed)


@pytest.mark.parametrize("word", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (8, 1), (256, 1), (3, 5), (3, 39), (255, 7)])
def test_unpacking_undoes_packing(radix, group, word):
    codes = f"radix = {radix}, group_size = {group}"
    graph = f"""(uint8[2, n] x) => (words, y) {{
        words = Pack <{codes}, output_type = {word}> (x)
        sizes = Shape <start = 1> (x)
        count = Squeeze(sizes)
        y = Unpack <{codes}> (words, count)
    }}"""
    model = compiled(parse(graph, 29))
    for count in (0, 1, 101):
        x = (integers(np.uint16, 2, count) % radix).astype(np.uint8)
        words, y = model({"x": x})
        assert_close(y, x)
        width = (radix**group - 1).bit_length()
        stream = sum(int(code) * radix ** (i % group) << i // group * width for i, code in enumerate(x[1]))
        assert int.from_bytes(words[1].tobytes(), "little") == stream
