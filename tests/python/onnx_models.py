"""Building small ONNX models, and running them on Tenfold and on ONNX Runtime."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tenfold

Array = NDArray[Any]
Feed = Mapping[str, Array]
Runner = Callable[[Feed], list[Array]]
Engine = Callable[[onnx.ModelProto], Runner]


def compiled(model: onnx.ModelProto) -> Runner:
    native = tenfold.compile(model)
    names = [output.name for output in model.graph.output]
    return lambda feed: list(map(native.run(feed).get, names))


def interpreted(model: onnx.ModelProto) -> Runner:
    names = [output.name for output in model.graph.output]
    return lambda feed: list(map(tenfold.interpret(model, feed).get, names))


def onnx_runtime(model: onnx.ModelProto | str) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model if isinstance(model, str) else model.SerializeToString()
    reference = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return lambda feed: reference.run(None, dict(feed))


# A failure in both points at a formula or the importer, and one in `compiled` alone at the compiler.
both_engines = pytest.mark.parametrize("engine", [interpreted, compiled])


def parse(graph: str, opset: int = 18, **weights: Array) -> onnx.ModelProto:
    """A model from the text of its graph, without the name."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


def one_node(
    op: str,
    feed: Feed,
    *constants: Any,
    opset: int = 18,
    dynamic: bool = False,
    outputs: int = 1,
    **attributes: Any,
) -> onnx.ModelProto:
    """A model of one node, whose inputs are those in `feed` and then `constants`, of which None is left out.

    With `dynamic`, every dimension of every input is a symbol of its own.
    """
    stored = {f"constant{i}": np.asarray(value) for i, value in enumerate(constants) if value is not None}
    constant_names = ["" if value is None else f"constant{i}" for i, value in enumerate(constants)]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, [*feed, *constant_names], results, name="only", **attributes)],
        "g",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if dynamic else x.shape
            )
            for name, x in feed.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(value, name) for name, value in stored.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def normal(*shape: int, dtype: Any = np.float32, seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)


def assert_close(actual: Array, expected: Array, rtol: float = 1e-5, atol: float = 1e-6) -> None:
    """The shapes must be equal, and so must any values other than floats."""
    assert actual.shape == expected.shape
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)


def assert_like_onnx_runtime(model: onnx.ModelProto, *feeds: Feed) -> None:
    assert_like(onnx_runtime(model), model, feeds)


def assert_like_the_reference(model: onnx.ModelProto, *feeds: Feed) -> None:
    assert_like(lambda feed: ReferenceEvaluator(model).run(None, dict(feed)), model, feeds)


def assert_like(theirs: Runner, model: onnx.ModelProto, feeds: Iterable[Feed]) -> None:
    """One compiled model gives the same types and answers for each feed."""
    ours = compiled(model)
    for feed in feeds:
        for actual, expected in zip(ours(feed), theirs(feed), strict=True):
            assert actual.dtype == expected.dtype
            assert_close(actual, expected, rtol=1e-5, atol=1e-5)
