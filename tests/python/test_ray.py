"""The example for Ray Data, on a local cluster that keeps to the loopback interface."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(find_spec("ray") is None, reason="needs ray[data]")
def test_the_example_labels_every_row():
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata servers where it runs, even with reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ADDRESS": "local",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this chooses the loopback address.
        }
        example = Path(__file__).parents[2] / "examples/ray_batches.py"
        printed = subprocess.check_output([sys.executable, example], env=environment, text=True)
    assert "1000 of 1000 labels agree with NumPy" in printed
