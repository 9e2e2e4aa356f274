"""ONNX Runtime's own fused and quantized operators, against ONNX Runtime. Integer results must be equal."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import tenfold
from contrib_models import Fed, codes, contrib, int32
from onnx_models import assert_close, assert_like_onnx_runtime, compiled, normal, onnx_runtime

X = Fed("x", "batch", "tokens", 24)
FEEDS = [{"x": normal(2, 5, 24)}, {"x": normal(1, 1, 24)}]
GAIN, SHIFT, BIAS = (normal(24, seed=seed) for seed in range(3))
both_signs = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


@pytest.mark.parametrize(
    "model",
    [
        contrib("Gelu", X),
        contrib("BiasGelu", X, BIAS),
        contrib("FastGelu", X),
        contrib("FastGelu", X, BIAS),
        contrib("QuickGelu", X),
        contrib("QuickGelu", X, alpha=1.0),
        contrib("LayerNormalization", X, GAIN, SHIFT, domain="", opset=11, outputs=3, axis=-1),
        contrib("SimplifiedLayerNormalization", X, GAIN, domain="", opset=14, outputs=2, epsilon=0.1),
    ],
    ids=lambda model: model.graph.node[0].op_type,
)
def test_activations_and_norms(model):
    assert_like_onnx_runtime(model, *FEEDS)


@pytest.mark.parametrize(
    ("op", "skip", "more"),
    [
        ("SkipLayerNormalization", ["batch", "tokens"], [SHIFT, BIAS]),
        ("SkipLayerNormalization", [1, "tokens"], []),
        ("SkipSimplifiedLayerNormalization", ["batch", "tokens"], []),
        ("SkipSimplifiedLayerNormalization", ["tokens"], [BIAS]),
    ],
)
def test_skip_norms(op, skip, more):
    model = contrib(op, X, Fed("skip", *skip, 24), GAIN, *more, outputs=4)
    sizes = {"batch": 2, "tokens": 5, 1: 1}
    assert_like_onnx_runtime(model, FEEDS[0] | {"skip": normal(*map(sizes.get, skip), 24, seed=1)})


def test_skip_norm_in_float16():
    halves = [Fed(name, 3, "tokens", 24, dtype=np.float16) for name in "xs"]
    model = contrib("SkipLayerNormalization", *halves, GAIN.astype(np.float16), outputs=["y", "", "", "sum"])
    feed = {name: normal(3, 2, 24, dtype=np.float16, seed=ord(name)) for name in "xs"}
    for actual, expected in zip(compiled(model)(feed), onnx_runtime(model)(feed), strict=True):
        assert actual.dtype == np.float16
        assert_close(actual, expected, rtol=2**-10)


@pytest.mark.parametrize("given", [["ids"], ["ids", "segments", "mask"], ["ids", "mask", "positions"]])
def test_embed_layer_norm(given):
    def fed(name):
        return Fed(name, "batch", "tokens", dtype=np.int32) if name in given else None

    tables = normal(30, 24), normal(9, 24), normal(2, 24) if "segments" in given else None
    inputs = fed("ids"), fed("segments"), *tables, GAIN, SHIFT, fed("mask"), fed("positions")
    model = contrib("EmbedLayerNormalization", *inputs, outputs=3)
    drawn = np.abs(codes(3, 7, dtype=np.int32, limit=29))
    feed = {"ids": drawn, "segments": drawn % 2, "positions": drawn % 9}
    feed["mask"] = (np.arange(7) < int32(7, 2, 0)[:, None]).astype(np.int32)
    assert_like_onnx_runtime(model, {name: feed[name] for name in given})


def test_quantized_embed_layer_norm():
    ids, segments = (Fed(name, "batch", "tokens", dtype=np.int32) for name in ("ids", "segments"))
    tables = codes(30, 24), codes(9, 24), codes(2, 24), codes(24), codes(24, seed=1)
    scales, zeros = np.abs(normal(5)) / 100, codes(5)
    model = contrib("QEmbedLayerNormalization", ids, segments, *tables, None, *scales, *zeros, outputs=2)
    drawn = np.abs(codes(3, 7, dtype=np.int32, limit=29))
    assert_like_onnx_runtime(model, {"ids": drawn, "segments": drawn % 2})


@pytest.mark.parametrize(
    ("a", "b", "attributes"),
    [
        ((2, 3, 4, 5), (3, 6, 5), {"transB": 1, "alpha": 0.5}),
        ((4, 5), (5,), {"transB": 1}),
        ((4, 2, 3, 5), (2, 3, 5, 6), {"transBatchA": 1}),
        ((5, 2, 3, 4), (6, 2, 3, 5), {"transBatchA": 1, "transA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_fused_matmul(a, b, attributes):
    model = contrib("FusedMatMul", Fed("a", *[None] * len(a)), Fed("b", *b), **attributes)
    assert_like_onnx_runtime(model, {"a": normal(*a), "b": normal(*b)})


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, {}) for name in ["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]),
        *((name, {"activation_alpha": 0.3}) for name in ["Elu", "LeakyRelu", "ThresholdedRelu"]),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 0.3, "activation_gamma": 2.0}),
    ],
)
def test_fused_gemm(activation, parameters):
    inputs = Fed("a", "rows", 6), normal(24, 6), BIAS
    model = contrib("FusedGemm", *inputs, transB=1, alpha=0.5, beta=2.0, activation=activation, **parameters)
    assert_like_onnx_runtime(model, {"a": normal(3, 6)})


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "HardSwish"},
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv(attributes):
    inputs = Fed("x", "batch", 4, 7, 7), normal(6, 2, 3, 3), normal(6), Fed("z", "batch", 6, 4, 4)
    model = contrib("FusedConv", *inputs, group=2, pads=[1] * 4, strides=[2, 2], **attributes)
    assert_like_onnx_runtime(model, {"x": normal(2, 4, 7, 7), "z": normal(2, 6, 4, 4)})


def grid(scale, offset, dtype):
    """A scale, and a zero point that is `offset` above the type's least value."""
    return np.float32(scale), dtype(np.iinfo(dtype).min + offset)


@both_signs
@pytest.mark.parametrize(("op", "scale"), [("QLinearAdd", 0.0371), ("QLinearMul", 0.0213)])
def test_quantized_arithmetic_on_every_pair(op, scale, dtype):
    """The two round floats in different orders, so they may part only where a result is all but a tie."""
    grids = grid(0.0173, 100, dtype), grid(0.0291, 140, dtype), grid(scale, 117, dtype)
    inputs = Fed("a", "n", 1, dtype=dtype), *grids[0], Fed("b", "m", dtype=dtype), *grids[1], *grids[2]
    model, every = contrib(op, *inputs), np.arange(256).astype(dtype)
    feed = {"a": every[:, None], "b": every}
    (actual,), (expected,) = compiled(model)(feed), onnx_runtime(model)(feed)

    a, b = ((x - np.float64(zero)) * step for x, (step, zero) in zip(feed.values(), grids, strict=False))
    steps = (a + b if op == "QLinearAdd" else a * b) / grids[2][0]
    is_clear = np.abs(steps % 1 - 0.5) > 1e-4
    assert actual.dtype == dtype and is_clear.mean() > 0.99
    np.testing.assert_array_equal(actual[is_clear], expected[is_clear])
    assert np.abs(actual.astype(int) - expected).max() <= 1


@both_signs
@pytest.mark.parametrize(
    ("op", "result", "attributes"),
    [
        ("QLinearSigmoid", (1 / 256, 0), {}),
        ("QLinearLeakyRelu", (0.0313, 40), {"alpha": 0.2}),
        ("QLinearSoftmax", (1 / 256, 0), {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", (1 / 256, 0), {"opset": 11, "axis": 2}),
        ("QLinearGlobalAveragePool", (0.0113, 120), {}),
        ("QLinearGlobalAveragePool", (0.0113, 120), {"channels_last": 1}),
        ("QLinearAveragePool", (0.0313, 120), {"kernel_shape": [3, 2], "pads": [1] * 4, "strides": [2, 1]}),
        ("QLinearAveragePool", (0.0313, 120), {"kernel_shape": [2, 2], "channels_last": 1}),
        (
            "QLinearAveragePool",
            (0.0313, 9),
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1},
        ),
        *(
            (
                "QLinearAveragePool",
                (0.0313, 120),
                {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1, **more},
            )
            for more in ({}, {"count_include_pad": 1}, {"count_include_pad": 1, "channels_last": 1})
        ),
    ],
)
def test_quantized_functions(op, result, attributes, dtype):
    x = Fed("x", "batch", 5, "height", 6, dtype=dtype)
    model = contrib(op, x, *grid(0.0471, 131, dtype), *grid(*result, dtype))
    model.graph.node[0].attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    assert_like_onnx_runtime(
        model, *({"x": codes(*shape, 6, dtype=dtype)} for shape in [(3, 5, 9), (1, 5, 4)])
    )


@both_signs
def test_quantized_choices(dtype):
    a, b = (Fed(name, "rows", 9, dtype=dtype) for name in "ab")
    parts, result = (a, *grid(0.0173, 100, dtype), b, *grid(0.0291, 140, dtype)), grid(0.0291, 140, dtype)
    feed = {"a": codes(30, 9, dtype=dtype), "b": codes(30, 9, dtype=dtype, seed=1)}
    assert_like_onnx_runtime(contrib("QLinearConcat", *result, *parts, axis=-1), feed)
    assert_like_onnx_runtime(contrib("QLinearWhere", normal(9) > 0, *parts, *result), feed)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_quantize_and_dequantize(dtype):
    scales, zeros = np.abs(normal(24)) / 50 + np.float32(0.01), codes(24, dtype=dtype, limit=100)
    assert_like_onnx_runtime(contrib("QuantizeLinear", X, scales, zeros, axis=2), *FEEDS)
    model = contrib("DequantizeLinear", Fed("x", "rows", 24, dtype=dtype), scales[0], zeros[0])
    assert_like_onnx_runtime(model, {"x": codes(3, 24, dtype=dtype)})


def weights(rows, columns, dtype, per_column):
    """Of 7 bits, since ONNX Runtime's sums of full ones saturate on some processors."""
    shape = [columns] * per_column
    scale = np.float32(0.002) + np.abs(normal(*shape)) / 1000
    return codes(rows, columns, dtype=dtype, limit=63), scale, codes(*shape, dtype=dtype, limit=30)


@both_signs
@pytest.mark.parametrize("per_column", [False, True])
def test_products_that_give_floats(dtype, per_column):
    b, scale, zero = weights(24, 19, dtype, per_column)
    more = [zero, normal(19)] if per_column else []
    assert_like_onnx_runtime(contrib("DynamicQuantizeMatMul", X, b, scale, *more), *FEEDS)

    a = Fed("a", "batch", "tokens", 24, dtype=np.uint8)
    model = contrib("MatMulIntegerToFloat", a, b, np.float32(0.02), scale, np.uint8(99), *more)
    assert_like_onnx_runtime(model, {"a": codes(2, 5, 24)})


@both_signs
@pytest.mark.parametrize(("transposed", "quantized"), [(False, False), (True, True), (False, True)])
def test_quantized_gemm(dtype, transposed, quantized):
    b, scale, zero = weights(24, 19, dtype, per_column=transposed)
    shape = (24, 11) if transposed else (11, 24)
    model = contrib(
        "QGemm",
        Fed("a", *shape, dtype=dtype),
        *grid(0.0173, 120, dtype),
        *(b.T if transposed else b, scale, zero),
        codes(19, dtype=np.int32, limit=5000),
        *(grid(0.0113, 130, dtype) if quantized else []),
        transA=int(transposed),
        transB=int(transposed),
        alpha=0.7,
    )
    assert_like_onnx_runtime(model, {"a": codes(*shape, dtype=dtype)})


@pytest.mark.parametrize("per_gate", [False, True])
def test_dynamically_quantized_lstm(per_gate):
    """Tenfold rounds no input or state, so it gives what the float layer does. ONNX Runtime nearly does."""
    w, r = (codes(2, rows, 32, dtype=np.int8, limit=63) for rows in (6, 8))
    scale = np.float32(0.005) + np.abs(normal(2, *[32] * per_gate)) / 1000
    x, more = Fed("x", "time", 3, 6), (normal(2, 64), int32(4, 2, 3), normal(2, 3, 8) / 2, None, None)
    options = {"hidden_size": 8, "direction": "bidirectional", "outputs": 3}
    model = contrib(
        "DynamicQuantizeLSTM", x, w, r, *more, *[scale, np.zeros(scale.shape, np.int8)] * 2, **options
    )
    real = (each.swapaxes(1, 2) * scale.reshape(2, -1, 1) for each in (w, r))
    plain, feed = contrib("LSTM", x, *real, *more, domain="", **options), {"x": normal(4, 3, 6)}
    results = compiled(model)(feed), onnx_runtime(plain)(feed), onnx_runtime(model)(feed)
    for actual, exact, rounded in zip(*results, strict=True):
        assert_close(actual, exact, atol=1e-5)
        assert_close(actual, rounded, atol=0.02)


IDS = Fed("ids", "batch", "tokens", dtype=np.int64)
ID_FEED = {"ids": np.array([[0, 19, -1], [7, -20, 3]])}


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_packed_bytes(bits, has_zeros):
    zeros = codes(20, -(-3 * bits // 8), seed=1) if has_zeros else None
    inputs = codes(20, 48 * bits // 8), IDS, normal(20, 3), zeros
    model = contrib("GatherBlockQuantized", *inputs, bits=bits, block_size=16)
    assert_like_onnx_runtime(model, ID_FEED, {"ids": np.array([[20, 1, -21]])})


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gathered", "blocked", "has_zeros"), [(0, 1, False), (1, 0, True), (-1, 1, True)])
def test_gather_from_nibbles(dtype, gathered, blocked, has_zeros):
    blocks = (2, 40) if blocked == 0 else (20, 3)
    zeros = codes(*blocks).astype(dtype) if has_zeros else None
    inputs = codes(20, 40).astype(dtype), IDS, normal(*blocks), zeros
    model = contrib(
        "GatherBlockQuantized", *inputs, gather_axis=gathered, quantize_axis=blocked, block_size=16
    )
    assert_like_onnx_runtime(model, ID_FEED)


def test_gather_from_narrow_floats():
    inputs = normal(20, 40).astype(ml_dtypes.float8_e4m3fn), IDS, normal(1, 1)
    assert_like_onnx_runtime(contrib("GatherBlockQuantized", *inputs, block_size=0), ID_FEED)


def test_a_gathered_table_stays_compressed():
    table = codes(5000, 32)
    model = tenfold.compile(contrib("GatherBlockQuantized", table, IDS, normal(5000, 2), block_size=32))
    assert len(pickle.dumps(model)) < 3 * table.nbytes


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    attributes = {"K": 24, "N": 7, "block_size": 32, "quant_type": quant_type}
    assert_like_onnx_runtime(contrib("MatMulBnb4", X, codes(84), normal(6), **attributes), *FEEDS)


def test_unknown_activations_and_versions_are_refused():
    with pytest.raises(tenfold.Unsupported, match="activation 'ScaledTanh'"):
        tenfold.Graph.from_onnx(contrib("FusedGemm", Fed("a", 2, 2), normal(2, 2), activation="ScaledTanh"))
    model = contrib("Gelu", X)
    model.opset_import[1].version = 2
    with pytest.raises(tenfold.Unsupported, match=r"opset 2 of com\.microsoft"):
        tenfold.Graph.from_onnx(model)
