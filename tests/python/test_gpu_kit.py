"""The kit for a machine with a GPU: packed for OpenCL, and run from a folder of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("opencl")]


def test_the_kit_builds_the_runtime_and_checks_answers(tmp_path):
    pytest.importorskip("torch")
    names = ["softmax", "matmul", "bert"]
    pack = ["-m", "bench.gpu.pack", "--target", "opencl", "--small", "-o", tmp_path / "kit.tar", *names]
    subprocess.run([sys.executable, *pack], cwd=Path(__file__).parents[2], check=True)
    subprocess.run(["tar", "xf", "kit.tar"], cwd=tmp_path, check=True)
    kit = tmp_path / "tenfold-gpu"
    stored = dict(np.load(kit / "models/matmul.npz"))
    np.savez(kit / "models/matmul.npz", **stored | {"array0": stored["array0"] * np.float32(1.001)})

    command = [sys.executable, kit, "--seconds", "0", "--eager-only"]
    assert subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}).returncode == 1
    results = json.loads((kit / "results.json").read_text())["results"]
    assert "off by 1.0e-03" in results.pop("matmul")["failure"]
    assert [list(result["seconds"]) for result in results.values()] == [["tenfold", "eager"]] * 2
