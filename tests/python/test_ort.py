"""tenfold.ort answers as ONNX Runtime does."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import tenfold
import tenfold.ort as ort
from onnx_models import assert_close, normal, parse

GRAPH = """(float[batch, 3] x, int64[?] i, double k, bool[2, 0] unused) => (float[batch, n] y, double z) {
    y = Gather <axis = 1> (x, i)
    z = Neg(k)
}"""
FEED = {"x": normal(2, 3), "i": np.array([2, 0]), "unused": np.zeros((2, 0), bool)}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model = parse(GRAPH, k=np.float64(4))
    model.producer_name, model.domain, model.model_version = "tests", "org.example", 7
    model.doc_string, model.graph.doc_string = "Picks columns.", "The graph."
    onnx.helper.set_model_props(model, {"character": "a\né\n字", "empty": ""})
    path = tmp_path_factory.mktemp("ort") / "modèle 1.onnx"
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def sessions(path):
    return ort.InferenceSession(path), onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("getter", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_inputs_and_outputs_are_spelled_alike(sessions, getter):
    ours, theirs = ([(x.name, x.type, x.shape) for x in getattr(session, getter)()] for session in sessions)
    assert ours == theirs != []


def test_metadata(sessions):
    ours, theirs = (session.get_modelmeta() for session in sessions)
    assert vars(ours) == {field: getattr(theirs, field) for field in vars(ours)}


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y", "z"]])
@pytest.mark.parametrize("feed", [FEED, FEED | {"k": np.array(1.5), "x": [[1, 2.5, 3]], "i": [1]}])
def test_run(sessions, names, feed):
    for actual, expected in zip(*(session.run(names, feed) for session in sessions), strict=True):
        assert actual.dtype == expected.dtype
        assert_close(actual, expected)


def test_bad_calls_name_their_cause(sessions):
    with pytest.raises(tenfold.InvalidInput, match=r"no output is named 'w'; the outputs are \['y', 'z'\]"):
        sessions[0].run(["w"], FEED)
    with pytest.raises(tenfold.InvalidInput, match="'x' has type float64, but the model takes float32"):
        sessions[0].run(None, FEED | {"x": np.zeros((1, 3))})


def test_options(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("absent", 5)
    session = ort.InferenceSession(path.read_bytes(), options, [("CPUExecutionProvider", {"a": "b"})])
    assert session.model.threads == 1
    assert session.get_inputs()[0].shape == [2, 3]
    assert len(session.run(None, FEED, ort.RunOptions())) == 2
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_what_is_not_there_is_not_ignored(path):
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not available"):
        session = ort.InferenceSession(str(path), providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]
    assert ort.get_device() == "CPU"
    with pytest.raises(tenfold.Unsupported, match="enable_profiling"):
        ort.InferenceSession(path, ort.SessionOptions(enable_profiling=True))
    with pytest.raises(tenfold.InvalidModel, match="No such file"):
        ort.InferenceSession(path.with_name("absent.onnx"))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"i": [0.5]}, "'i' has type float64, but the model takes int64"),
        ({"i": [2**63]}, "'i' cannot be made an array: .*too large"),
        ({"x": [[1.0], [1.0, 2.0]]}, "'x' cannot be made an array: .*inhomogeneous"),
        ({"i": ["a"]}, "'i' has the unsupported type <U1"),
    ],
)
def test_lists_that_do_not_fit(sessions, entry, message):
    with pytest.raises(tenfold.InvalidInput, match=message):
        sessions[0].run(None, FEED | entry)


def test_lists_by_position_and_in_the_interpreter(sessions, path):
    feed = {"x": [[1, 2, 3]], "i": (2, 2), "unused": [[], []]}
    assert_close(sessions[0].model(*feed.values(), k=3)[0], np.float32([[3, 3]]))
    assert tenfold.interpret(path, feed)["y"].dtype == np.float32


def test_a_model_that_is_compiled_on_first_use():
    graph = """(seq(float[n]) parts, int64[1] axes) => (float[a, b] y) {
        whole = ConcatFromSequence <axis = 0> (parts)
        y = Unsqueeze(whole, axes)
    }"""
    source = parse(graph).SerializeToString()
    ours, theirs = ort.InferenceSession(source), onnxruntime.InferenceSession(source)
    assert [vars(x) for x in ours.get_inputs()] == [
        {"name": x.name, "type": x.type, "shape": x.shape} for x in theirs.get_inputs()
    ]
    feed = {"parts": [normal(2), normal(3)], "axes": np.array([1])}
    assert_close(ours.run(None, feed)[0], theirs.run(None, feed)[0])


def test_a_library_catches_errors_by_their_names_in_capi(path):
    script = """import sys, tenfold.ort
sys.modules["onnxruntime"] = tenfold.ort
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert tuple(map(int, onnxruntime.__version__.split("."))) >= (1, 23)
try:
    onnxruntime.InferenceSession(sys.argv[1]).run(None, {})
except InvalidArgument as error:
    print(error)"""
    assert "'x' is missing" in subprocess.check_output([sys.executable, "-c", script, path], text=True)
