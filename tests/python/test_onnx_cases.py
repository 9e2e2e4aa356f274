"""The small models in tests/cases, each of which stands for a kind of fault."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenfold
from onnx_models import assert_close, compiled, interpreted

FOLDER = Path(__file__).parents[1] / "cases"
NAMES = sorted(path.stem for path in FOLDER.glob("*.onnxtxt"))


def load_model(name):
    return onnx.parser.parse_model((FOLDER / f"{name}.onnxtxt").read_text(encoding="utf-8"))


def as_array(stored):
    values = [float(value) if isinstance(value, str) else value for value in stored["data"]]
    return np.array(values, stored["dtype"]).reshape(stored["shape"])


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize("name", NAMES)
def test_case_holds(name):
    check(name, compiled)


@pytest.mark.parametrize("name", NAMES)
def test_case_holds_in_the_interpreter(name):
    check(name, interpreted)


def check(name, engine):
    case = json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))
    model = engine(load_model(name))
    for run in case["runs"]:
        feed = {input_name: as_array(stored) for input_name, stored in run["inputs"].items()}
        if run.get("error"):
            with pytest.raises(tenfold.InvalidInput):
                model(feed)
            continue
        for actual, expected in zip(model(feed), map(as_array, run["outputs"]), strict=True):
            assert actual.dtype == expected.dtype
            assert_close(actual, expected, case["rtol"], case["atol"])
