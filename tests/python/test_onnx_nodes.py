"""The node tests that ship with the onnx package. Each passes, or is refused for a reason listed here."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import tenfold
from onnx_models import assert_close, compiled, interpreted, onnx_runtime
from scripts.operator_table import PAGE, current_page

with warnings.catch_warnings(action="ignore"):
    CASES = {case.name: case for case in load_model_tests(kind="node")}
BY_OPERATOR = defaultdict(list)
for name, case in CASES.items():
    # An "expanded" test is another one with its operator's function body written out.
    BY_OPERATOR[CASES[name.partition("_expanded")[0]].model.graph.node[-1].op_type].append(case)

LACKING_OPERATORS = """
    Adagrad Adam ArrayFeatureExtractor Binarizer DequantizePacked FlexAttention ImageDecoder LabelEncoder
    Momentum RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer TreeEnsemble
"""
REFUSALS = [
    rf"operators that are not supported: .*\b({'|'.join(LACKING_OPERATORS.split())})\b",
    "the element type string is not supported",
    r"\(Dropout\): training_mode is not supported",
    "opset 1 is not supported",
]

# Their stored answers are NumPy's random numbers, so only types and shapes can be compared.
RANDOM = "test_bernoulli"


def by_onnx_runtime(model, feed):
    return onnx_runtime(model)(feed)


def by_the_reference(model, feed):
    return ReferenceEvaluator(model).run(None, feed)


def by_numpy_in_float64(_, feed):
    y = np.fft.ifft(feed["x"].astype(np.float64) @ [1, 1j], axis=1)
    return [np.stack([y.real, y.imag], -1).astype(np.float32)]


# Their stored answers are not what their graphs compute, so another source gives the answers.
ANSWERED_OTHERWISE = {
    # It counts what a ceil_mode window has beyond the padding. PyTorch and ONNX Runtime don't.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": by_onnx_runtime,
    # NumPy rounds each step of its softmax to float16, which moves two elements by 0.12%.
    "test_attention_4d_causal_fp16_expanded": by_onnx_runtime,
    # The reference rounds 1 + tiny to float16 between two operators. ONNX Runtime keeps float32.
    "test_logsoftmax_small_log_probability_float16_.*_expanded(_ver18)?": by_onnx_runtime,
    # The graph takes log(1 + tiny), which rounds to 0. LogSoftmax itself keeps the digits.
    "test_logsoftmax_small_log_probability_.*_expanded(_ver18)?": by_the_reference,
    # It has 2e-7 of NumPy's float32 rounding where the answer is 0, and allows 1e-7.
    "test_dft_inverse(_opset19)?": by_numpy_in_float64,
}


def as_array(value):
    if value is None:
        return None
    if isinstance(value, list):
        return list(map(as_array, value))
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def assert_same(actual, expected, case):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, case)
    elif expected is None:
        assert actual is None
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        # The onnx package's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        if not case.name.startswith(RANDOM):
            assert_close(actual, expected, rtol, case.atol)


def check(case, engine):
    model = case.model
    feed = {x.name: as_array(value) for x, value in zip(model.graph.input, case.data_sets[0][0], strict=True)}
    sources = [source for pattern, source in ANSWERED_OTHERWISE.items() if re.fullmatch(pattern, case.name)]
    answers = sources[0](model, feed) if sources else case.data_sets[0][1]
    assert_same(engine(model)(feed), as_array(list(answers)), case)


def check_unless_refused(case, engine):
    try:
        check(case, engine)
    except tenfold.Unsupported as error:
        if not re.search("|".join(REFUSALS), str(error)):
            raise


@pytest.mark.parametrize("engine", [interpreted, compiled])
@pytest.mark.parametrize("operator", sorted(BY_OPERATOR))
def test_operator(operator, engine, subtests):
    for case in BY_OPERATOR[operator]:
        with subtests.test(case.name):
            check_unless_refused(case, engine)


@pytest.mark.parametrize("target", [pytest.param("opencl", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("operator", sorted(BY_OPERATOR)[::3])
def test_a_sample_on_a_gpu(operator, target):
    check_unless_refused(
        next(case for case in BY_OPERATOR[operator] if "_expanded" not in case.name), compiled
    )


def test_the_table_of_operators_is_current():
    assert PAGE.read_text(encoding="utf-8") == current_page(), "run scripts/operator_table.py"
