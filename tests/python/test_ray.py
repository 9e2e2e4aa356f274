"""The example for Ray Data, on a local cluster that keeps to the loopback interface."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(find_spec("ray") is None, reason="needs ray[data]")
def test_the_example_labels_every_row():
    example = Path(__file__).parents[2] / "examples/ray_batches.py"
    printed = subprocess.check_output([sys.executable, example], text=True)
    assert "1000 of 1000 labels agree with NumPy" in printed
