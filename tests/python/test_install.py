"""`cmake --install`, by way of the examples that use it from C and C++."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_examples_build_against_the_installed_package(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "prefix")
    run("cmake", "-G", "Ninja", ROOT / "examples/installed", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}")
    run("ninja")

    assert run("./row_norms", "norms.tenfold") == "5 13\n"
    assert run("./serve", "norms.tenfold") == "5 13 17\n"
    assert "x: float32[rows, 2]" in run("prefix/bin/tenfold", "inspect", "norms.tenfold")
    assert run("./kernels").splitlines() == [
        "sums: 104 211",
        "least: -2 -4",
        "greatest: 3 6",
        "argmax: 2 2",
        "scattered: 1 -2 3 -7 8 15",
        "segments: -4 5 6 0 0 0 -3 3 9",
        "kept: 1 3 0 5 6 0",
        "cubes: 1 -8 27 -64 125 216",
        "'next' reads x[i0 + 1, 0] out of bounds: index n is outside axis 0, which has size n",
    ]


@pytest.mark.parametrize("missing", ["fmt", "llvm", "lld"])
def test_a_missing_package_is_named(tmp_path, missing):
    # An LLVM that has its program, but not all its libraries.
    (tmp_path / "llvm-config").touch()
    hiding = {
        "fmt": "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON",
        "llvm": f"-DCMAKE_IGNORE_PATH={';'.join([*os.get_exec_path(), '/usr/bin', '/bin'])}",
        "lld": f"-DLLVM_CONFIG={tmp_path / 'llvm-config'}",
    }
    tools = [f"-DCMAKE_CXX_COMPILER={shutil.which('g++')}", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
    command = ["cmake", "-G", "Ninja", ROOT, *tools, hiding[missing]]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    for words in ["apt-get install", "libfmt-dev", "llvm-22-dev", "liblld-22-dev"]:
        assert words in result.stderr


def test_the_runtime_is_small_and_llvm_stays_hidden():
    assert (ROOT / "build/libtenfold_runtime.so").stat().st_size < 500_000
    for library in ["libtenfold.so", "libtenfold_runtime.so"]:
        command = ["nm", "--dynamic", "--defined-only", "--just-symbols", ROOT / "build" / library]
        names = subprocess.check_output(command, text=True).split()
        assert names
        assert [name for name in names if "tenfold" not in name] == []


@pytest.mark.parametrize("ours_first", [True, False])
def test_works_beside_other_compilers(ours_first):
    for package in ["torch", "numba"]:
        if find_spec(package) is None:
            pytest.skip(f"needs {package}")
    ours = "import tenfold; s.check(tenfold.compile(s.parse()).run(s.feed()), s.feed())"
    theirs = """import numba, onnxruntime, torch
assert numba.njit(lambda x: x + 1)(1) == torch.ones(2).sum()
onnxruntime.InferenceSession(s.parse().SerializeToString()).run(None, s.feed())"""
    script = ["import small_model as s", *([ours] if ours_first else []), theirs, ours]
    environment = os.environ | {"TENFOLD_CACHE_MB": "0", "ORT_DISABLE_TELEMETRY": "1"}
    subprocess.run(
        [sys.executable, "-c", "\n".join(script)], cwd=Path(__file__).parent, env=environment, check=True
    )
