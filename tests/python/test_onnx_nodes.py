"""The node tests that ship with the onnx package. Each passes, or is refused for a reason listed here."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import tenfold
from onnx_models import assert_close, both_engines, onnx_runtime

with warnings.catch_warnings(action="ignore"):
    # An "expanded" test is another one with its operator's function body written out.
    CASES = [case for case in load_model_tests(kind="node") if "_expanded" not in case.name]
BY_OPERATOR = defaultdict(list)
for case in CASES:
    BY_OPERATOR[case.model.graph.node[-1].op_type].append(case)

LACKING = """
    Adagrad Adam AffineGrid ArrayFeatureExtractor Attention Bernoulli Binarizer BlackmanWindow
    CausalConvWithState CenterCropPad Col2Im Compress ConvInteger DFT DeformConv DequantizePacked Det
    DynamicQuantizeLinear FlexAttention GridSample GroupedMatMul HammingWindow HannWindow If
    ImageDecoder LabelEncoder LinearAttention LogCumSumExp Loop MatMulInteger MaxUnpool MelWeightMatrix
    Momentum NegativeLogLikelihoodLoss NonMaxSuppression NonZero OptionalGetElement OptionalHasElement Pack
    QLinearConv QLinearMatMul RegexFullMatch ReverseSequence RoiAlign RotaryEmbedding STFT Scan
    SequenceInsert SequenceMap SoftmaxCrossEntropyLoss SplitToSequence StringConcat StringNormalizer
    StringSplit TensorScatter TfIdfVectorizer TopK TreeEnsemble Unique Unpack
"""
LACKING_OPERATORS = set(LACKING.split())
LACKING_TYPES = r"the element type (string|complex|float[468]|u?int[24]\b)|(sequence|optional value)s are not"
LACKING_FEATURES = {
    "BatchNormalization": "training_mode=1",
    "Dropout": "training_mode",
    "MaxPool": "output 1",
    "Resize": "antialias=1|keep_aspect_ratio_policy|tf_crop_and_resize",
    "ScatterElements": "reduction 'mean'",
    "ScatterND": "reduction 'mean'",
}
# Its stored answer counts what a ceil_mode window has beyond the padding. PyTorch and ONNX Runtime don't.
ANSWERED_BY_ONNX_RUNTIME = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_fixed_shapes(case):
    """The model and its feed, with each input that decides a shape or an axis made an initializer."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    if model.graph.node[0].op_type == "Not":
        model.opset_import[0].version = 7  # It is written for opset 1, and has not changed.
    feed = {x.name: as_array(value) for x, value in zip(model.graph.input, case.data_sets[0][0], strict=True)}
    while True:
        try:
            tenfold.Graph.from_onnx(model)
        except tenfold.Unsupported as error:
            needed = re.search("input '(.*)' depends on data", str(error))
            if not needed or needed[1] not in feed:
                raise
            model.graph.input.remove(next(x for x in model.graph.input if x.name == needed[1]))
            value = np.asarray(feed.pop(needed[1]))
            model.graph.initializer.append(numpy_helper.from_array(value, needed[1]))
        else:
            return model, {name: np.asarray(value) for name, value in feed.items()}


def check(case, engine):
    model, feed = with_fixed_shapes(case)
    answers = onnx_runtime(model)(feed) if case.name in ANSWERED_BY_ONNX_RUNTIME else case.data_sets[0][1]
    for actual, expected in zip(engine(model)(feed), map(as_array, answers), strict=True):
        assert actual.dtype == expected.dtype
        assert_close(actual, np.asarray(expected), case.rtol, case.atol)


@both_engines
@pytest.mark.parametrize("operator", sorted(BY_OPERATOR.keys() - LACKING_OPERATORS))
def test_operator(operator, engine, subtests):
    excuses = "|".join(filter(None, [LACKING_TYPES, LACKING_FEATURES.get(operator)]))
    for case in BY_OPERATOR[operator]:
        with subtests.test(case.name):
            try:
                check(case, engine)
            except tenfold.Unsupported as error:
                if not re.search(excuses, str(error)):
                    raise


@pytest.mark.parametrize("operator", sorted(BY_OPERATOR.keys() & LACKING_OPERATORS))
def test_lacking_operator_is_named(operator):
    for case in BY_OPERATOR[operator]:
        with pytest.raises(tenfold.Unsupported, match=rf"not supported: .*\b{operator}\b"):
            tenfold.compile(case.model)
