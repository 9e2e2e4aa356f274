"""Helpers for the tests of the GPU targets: what this machine has, and what NVRTC makes of a model."""

import functools
import os
import re
import shutil

import numpy as np
import pytest

import tenfold
from tenfold import te

# TENFOLD_TEST_GPU=cuda runs the tests of OpenCL on a real GPU instead.
GPU = os.environ.get("TENFOLD_TEST_GPU", "opencl")
ABSENT = "is not installed|no OpenCL driver is installed|there is no OpenCL device"


@functools.cache
def _lacks(target):
    x = te.placeholder((1,), "float32")
    try:
        model = tenfold.compile(tenfold.Graph([x], [-x]), target=target)
        if target == GPU:
            model(np.zeros(1, "float32"))
    except tenfold.Unsupported as error:
        if re.search(ABSENT, str(error)):
            return str(error)
        raise
    return None


def require_opencl():
    if reason := _lacks(GPU):
        pytest.skip(reason)


def require_nvrtc():
    if reason := _lacks("cuda-sm90"):
        pytest.skip(reason)


def require_oclgrind():
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")


# As decorators, or in `pytestmark` beside `pytest.mark.gpu`.
needs_opencl = pytest.mark.usefixtures("opencl")
needs_nvrtc = pytest.mark.usefixtures("nvrtc")


def spilled_bytes(source, **options):
    """From each kernel's name to what NVRTC's assembler spills of its registers, for an H100."""
    report = tenfold.emit(source, "ptx", target="cuda-sm90", **options)
    found = re.findall(r"Function properties for (\w+)\n.* (\d+) bytes spill stores", report)
    assert found, report[:2000]
    return {name: int(count) for name, count in found if name != "copy_dense"}
