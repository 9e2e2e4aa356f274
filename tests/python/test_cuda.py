"""CUDA without a GPU: NVRTC compiles the source, and a mock of the driver runs it and checks each call."""

import ctypes.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mock_cuda
import small_model
import tenfold
from gpus import needs_nvrtc
from tenfold import ops, te
from test_gpu_runtime import every_type, summaries

pytestmark = pytest.mark.gpu
HERE = Path(__file__).parent

ATTEMPT = """
import sys, tenfold, small_model
{}
try:
    model = tenfold.compile(small_model.parse(), target="{}")
    small_model.check(model.run(small_model.feed()), small_model.feed())
except tenfold.Unsupported as error:
    print(error)
"""


@pytest.fixture(scope="module")
def with_mock(tmp_path_factory):
    if not mock_cuda.headers():
        pytest.skip("CUDA's headers are not installed")
    return mock_cuda.build(tmp_path_factory.mktemp("cuda"))


def complaint(target, environment, first=""):
    """From a process that finds only the libraries in the loader's own folders and on its path."""
    loader = next(Path("/").glob("lib*/ld-linux-*.so.?"))
    command = [loader, "--inhibit-cache", sys.executable, "-c", ATTEMPT.format(first, target)]
    return subprocess.run(
        command, cwd=HERE, env=environment, capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("file", ["calls_on_cuda.py", "test_gpu_runtime.py"])
def test_on_the_mock(with_mock, file):
    command = [sys.executable, "-m", "pytest", "-xq", "--capture=sys", "-pno:cacheprovider", HERE / file]
    result = subprocess.run(command, env=with_mock, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_error_says_what_is_missing(with_mock, tmp_path):
    assert complaint("cuda", with_mock) == ""
    assert "there is no CUDA device 0" in complaint("cuda", with_mock | {"MOCK_CUDA_GPUS": ""})
    assert "cannot compile for cuda-sm12: it knows cuda-sm80" in complaint("cuda-sm12", with_mock)

    bare = os.environ | {"LD_LIBRARY_PATH": "", "OCL_ICD_VENDORS": str(tmp_path)}
    assert re.match("no OpenCL driver is|OpenCL is not installed", complaint("opencl", bare))
    if ctypes.util.find_library("cuda") is None:
        assert re.match("the NVIDIA driver is not installed.*cuda-sm90", complaint("cuda", bare))
        no_wheels = "import tenfold.compiler; sys.path.clear()"
        assert "NVRTC is not installed" in complaint("cuda-sm90", bare, no_wheels)
        # By now NVIDIA's wheel has compiled the model.
        assert complaint("cuda-sm90", bare).startswith("the NVIDIA driver is not installed")


def test_an_nvrtc_is_chosen_that_the_driver_can_follow(with_mock, tmp_path):
    old_driver = with_mock | {"MOCK_CUDA_VERSION": "12080"}
    assert complaint("cuda", old_driver) == complaint("cuda-sm90", old_driver) == ""

    for name in "libcuda.so.1", "libnvrtc.so.13":
        (tmp_path / name).symlink_to(Path(with_mock["LD_LIBRARY_PATH"], name))
    too_new = old_driver | {"LD_LIBRARY_PATH": str(tmp_path)}
    no_wheels = "sys.path[:] = [p for p in sys.path if 'site-packages' not in p]"
    assert re.search(r"for CUDA 12.*NVRTC 13.*tenfold\[cuda12\]", complaint("cuda", too_new, no_wheels))
    # A named GPU may be another machine's, so only running fails.
    assert re.search(
        "cubin gave error 200.*PTX gave error 222.*CUDA 12", complaint("cuda-sm90", too_new, no_wheels)
    )


@needs_nvrtc
def test_an_artifact_holds_a_cubin_and_ptx_with_exact_arithmetic_wide_accesses_and_shuffles(tmp_path):
    x = te.placeholder((256, 1024), "float32")
    graph = tenfold.Graph([x], [ops.sqrt(x) / (x * x + x), ops.sum(x, 1)])
    tenfold.compile(graph, target="cuda-sm90").save(tmp_path / "model.tenfold")
    artifact = (tmp_path / "model.tenfold").read_bytes()
    cuda_machine = 190
    assert cuda_machine in [artifact[found.start() + 18] for found in re.finditer(b"\x7fELF", artifact)]
    for part in ".target sm_90", "div.rn.f32", "sqrt.rn.f32", "mul.rn.f32", "st.global.v4", "shfl.sync":
        assert part.encode() in artifact, part
    assert not re.search(rb"\.approx|\.ftz|fma\.rn", artifact)


@needs_nvrtc
def test_nvrtc_takes_every_type_and_shuffles_of_each_size():
    assert ".entry" in tenfold.emit(every_type()[0], "ptx")
    graph, schedule = summaries(4, 64, 1)
    assert "shfl.sync" in tenfold.emit(graph, "ptx", schedule=schedule)


def test_emitting_source_needs_nothing_installed():
    assert "__kernel" in tenfold.emit(small_model.parse(), "opencl")
    assert "__global__" in tenfold.emit(small_model.parse(), "cuda", target="cuda")
    assert "tenfold_main" in tenfold.emit(small_model.parse(), "llvm", target="opencl")
    for form, target in ("c", "opencl"), ("cuda", "x86-64-v3"), ("opencl", "cuda-sm90"):
        with pytest.raises(tenfold.Unsupported, match=f"cannot emit '{form}' for the target '{target}'"):
            tenfold.emit(small_model.parse(), form, target=target)


def test_options_that_do_not_go_with_a_target():
    with pytest.raises(tenfold.Unsupported, match="may hold only CPUs"):
        tenfold.compile(small_model.parse(), target=["opencl", "x86-64-v3"])
    with pytest.raises(tenfold.InvalidModel, match="is for the CPU, so it cannot use device 1"):
        tenfold.compile(small_model.parse(), device=1)
