"""Files that ONNX Runtime's own quantizers and its transformer optimizer make."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_by_fusion

import small_networks
from bench.quantized import check_distance
from bench.workloads import WORKLOADS
from onnx_models import assert_like_onnx_runtime, compiled, normal, onnx_runtime
from small_networks import HEADS, HIDDEN, WIDTH, token_feed
from test_real_models import assert_same_answers, download


def operators(model):
    return {node.op_type for node in model.graph.node}


def optimized(model, kind, heads=HEADS, hidden=HIDDEN, **choices):
    options = FusionOptions(kind)
    vars(options).update(choices)
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    result = optimize_by_fusion(copy, kind, heads, hidden, options).model
    result.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return result


def dynamically_quantized(model, folder, **options):
    onnx.save(model, folder / "float.onnx")
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", extra_options=extra, **options)
    return onnx.load(folder / "int8.onnx")


def assert_as_close_to_float32(model, original, feeds):
    """Over all feeds together, since the error of a small output is a matter of luck."""
    runners = compiled(model), onnx_runtime(model), onnx_runtime(original)
    check_distance(*([np.concatenate([run(feed)[0].ravel() for feed in feeds])] for run in runners))


def assert_equal_integers(model, feed):
    """Each node that gives integers gets the inputs that it has in ONNX Runtime, so no rounding adds up."""
    shown = onnx.ModelProto.FromString(model.SerializeToString())
    names = [name for node in model.graph.node for name in node.output if name]
    del shown.graph.output[:]
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = dict(zip(names, onnx_runtime(shown)(feed), strict=True)) | feed

    is_quantized = {name: x.dtype in (np.int8, np.uint8, np.int32) for name, x in values.items()}
    nodes = [node for node in shown.graph.node if is_quantized[node.output[0]]]
    given = {f"given {name}": values[name] for node in nodes for name in node.input if name in values}
    for node in nodes:
        node.input[:] = [f"given {name}" if name in values else name for name in node.input]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in given.items()
    ]
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    shown.graph.CopyFrom(helper.make_graph(nodes, "apart", inputs, outputs, model.graph.initializer))
    assert len(nodes) >= 8
    for node, actual in zip(nodes, compiled(shown)(given), strict=True):
        np.testing.assert_array_equal(actual, values[node.output[0]], node.op_type, strict=True)


IMAGES = [{"image": normal(batch, 3, 16, 16) + normal(batch, 3, 1, 1)} for batch in (1, 9)]
TEXTS = [token_feed(1, 1), token_feed(3, 21)]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter(IMAGES)

    def get_next(self):
        return next(self.feeds, None)


# All weights have 7 bits, since ONNX Runtime's sums of full ones saturate on some processors.


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator], ids=str)
@pytest.mark.parametrize("kind", [QuantType.QInt8, QuantType.QUInt8], ids=str)
@pytest.mark.parametrize("per_channel", [False, True])
def test_static_quantization(form, kind, per_channel, tmp_path):
    original, path = small_networks.convolutional(), tmp_path / "int8.onnx"
    options = {"per_channel": per_channel, "activation_type": kind, "reduce_range": True}
    options["weight_type"] = QuantType.QInt8 if per_channel else kind
    quantization.quantize_static(small_networks.convolutional(), path, Calibration(), form, **options)
    model = onnx.load(path)
    if form == QuantFormat.QOperator:
        assert {"QGemm", "QLinearAdd", "QLinearConcat", "QLinearConv", "QLinearSoftmax"} <= operators(model)
    assert_as_close_to_float32(model, original, IMAGES)
    assert_equal_integers(model, IMAGES[0])


@pytest.mark.parametrize(
    ("network", "kind", "per_channel", "product"),
    [
        ("convolutional", QuantType.QUInt8, False, "ConvInteger"),
        ("bert", QuantType.QInt8, True, "MatMulInteger"),
        ("bert", QuantType.QUInt8, False, "MatMulInteger"),
        ("optimized bert", QuantType.QInt8, False, "QAttention"),
    ],
    ids=str,
)
def test_dynamic_quantization(network, kind, per_channel, product, tmp_path):
    original = getattr(small_networks, network.split()[-1])()
    source = optimized(original, "bert") if network.startswith("optimized") else original
    model = dynamically_quantized(
        source, tmp_path, weight_type=kind, per_channel=per_channel, reduce_range=True
    )
    assert product in operators(model)
    feeds = IMAGES if network == "convolutional" else TEXTS
    assert_as_close_to_float32(model, original, feeds)
    assert_equal_integers(model, feeds[1])


@pytest.mark.parametrize(
    ("choices", "attention"), [({}, "Attention"), ({"use_multi_head_attention": True}, "MultiHeadAttention")]
)
def test_optimized_bert(choices, attention):
    model = optimized(small_networks.bert(), "bert", **choices)
    assert {attention, "BiasGelu", "SkipLayerNormalization"} <= operators(model)
    assert_like_onnx_runtime(model, *TEXTS)


def test_optimized_gpt2():
    model = optimized(small_networks.gpt2(stacked=True), "gpt2")
    assert {"Attention", "SkipLayerNormalization"} <= operators(model) and "Softmax" not in operators(model)
    types = {x.name: helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type) for x in model.graph.input}
    feeds = [
        {name: x.astype(types[name]) for name, x in token_feed(batch, tokens, past).items()}
        | {f"past{n}": normal(2, batch, HEADS, past, WIDTH, seed=n) for n in range(2)}
        for batch, tokens, past in [(1, 7, 0), (2, 1, 19), (3, 4, 5)]
    ]
    assert_like_onnx_runtime(model, *feeds)


MINILM = "Xenova/all-MiniLM-L6-v2"


def sentences():
    return [WORKLOADS["minilm"].feed({"batch": b, "sequence": n}) for b, n in [(1, 9), (1, 128), (5, 33)]]


@pytest.mark.real_files
def test_published_quantized_minilm():
    model, original = (
        onnx.load(download(MINILM, f"onnx/{name}.onnx")) for name in ("model_quantized", "model")
    )
    assert_as_close_to_float32(model, original, sentences())


@pytest.mark.real_files
def test_published_minilm_optimized_and_then_quantized(tmp_path):
    original = onnx.load(download(MINILM, "onnx/model.onnx"))
    model = optimized(original, "bert", 12, 384)
    assert {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"} <= operators(model)
    onnx.save(model, tmp_path / "optimized.onnx")
    assert_same_answers(tmp_path / "optimized.onnx", sentences())

    quantized = dynamically_quantized(model, tmp_path)
    assert "QAttention" in operators(quantized)
    assert_as_close_to_float32(quantized, original, sentences())
