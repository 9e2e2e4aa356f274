"""`cmake --install`, by way of the examples that use it from C and C++."""

import subprocess
from pathlib import Path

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
