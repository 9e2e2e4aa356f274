"""The README's own lines run."""

import re
from pathlib import Path

import numpy as np
import onnx

from onnx_models import normal, one_node


def test_the_three_lines(tmp_path, monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL
    )
    names = {"x": normal(2, 3)}
    monkeypatch.chdir(tmp_path)
    onnx.save(one_node("Relu", names), "model.onnx")
    exec(code, names)
    np.testing.assert_array_equal(names["outputs"]["y0"], np.maximum(names["x"], 0))
