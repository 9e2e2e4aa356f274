"""The model that the tests of the Python API and of the command line share."""

from pathlib import Path

import numpy as np
import onnx

TEXT = """
small (float[batch, 3] x, float[batch, 2] shift, float[2] scale) => (float[batch, 2] y, float[batch, 2] z)
    <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] scale = {2, -1}>
{
    product = MatMul(x, w)
    y = Add(product, shift)
    z = Mul(y, scale)
}
"""


def parse(text: str = TEXT) -> onnx.ModelProto:
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18, "acme" : 1]>' + text)


def save(folder: Path, model: onnx.ModelProto | None = None) -> Path:
    onnx.save(model or parse(), folder / "model.onnx")
    return folder / "model.onnx"


def feed(batch: int = 4) -> dict[str, np.ndarray]:
    """Small whole numbers, so that every result is exact."""
    random = np.random.default_rng(batch)
    return {
        name: random.integers(-9, 9, (batch, n)).astype("float32") for name, n in [("x", 3), ("shift", 2)]
    }


def expected(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    y = inputs["x"] @ np.arange(1, 7, dtype="float32").reshape(3, 2) + inputs["shift"]
    return {"y": y, "z": y * inputs.get("scale", np.array([2, -1], "float32"))}


def check(outputs: dict[str, np.ndarray], inputs: dict[str, np.ndarray]) -> None:
    assert list(outputs) == ["y", "z"]
    for name, value in expected(inputs).items():
        np.testing.assert_array_equal(outputs[name], value, strict=True)
