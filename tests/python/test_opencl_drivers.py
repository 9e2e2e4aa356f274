"""OpenCL drivers that offer less than PoCL does."""

import ctypes.util
import os
import subprocess
import sys

import pytest

import gpu_kernels

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("opencl")]

# Gives each kernel a limit of 64 threads, in warps of 32.
SMALL_BLOCKS = """
extern "C" int clGetKernelWorkGroupInfo(void*, void*, unsigned which, long, long* value, void*) {
  *value = which == 0x11B0 ? 64 : 32;
  return 0;
}
"""


def run_kernels(names, **environment):
    command = [sys.executable, gpu_kernels.__file__, *names]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_mesa_which_lacks_correctly_rounded_division():
    library = ctypes.util.find_library("RusticlOpenCL")
    if library is None:
        pytest.skip("Mesa's rusticl is not installed")
    names = ["pointwise", "softmax", "layer_norm", "argmax", "matmul", "scatter"]
    result = run_kernels(names, OCL_ICD_VENDORS=library, RUSTICL_ENABLE="llvmpipe,swrast", LP_CL="1")
    assert result.returncode == 0, result.stderr


def test_a_kernel_with_a_lower_limit_than_its_device(tmp_path):
    library = str(tmp_path / "small_blocks.so")
    subprocess.run(["g++", "-shared", "-xc++", "-", "-o", library], input=SMALL_BLOCKS, text=True, check=True)
    complaint = run_kernels(["pointwise"], LD_PRELOAD=library).stderr
    assert "threads in a block" in complaint and "allows 64" in complaint
