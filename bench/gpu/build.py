"""Builds the kit's copy of the Python package, with the runtime alone, by calling the C++ compiler."""

import os
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

INCLUDES = ("include", "src", "python", "numpy", "nanobind/include", "nanobind/ext/robin_map/include")
FLAGS = "-std=c++20 -O2 -fPIC -fvisibility=hidden -fno-strict-aliasing -DNDEBUG -DNB_DOMAIN=tenfold"


def build_runtime(source: Path) -> Path:
    """Gives the folder from which `tenfold` can then be imported."""
    extension = source / "python/tenfold" / f"_runtime{sysconfig.get_config_var('EXT_SUFFIX')}"
    if extension.exists():
        return source / "python"

    compiler = os.environ.get("CXX", "c++")
    includes = [f"-I{folder}" for folder in (*INCLUDES, sysconfig.get_path("include"))]

    def compile_one(file: Path) -> Path:
        command = [compiler, *FLAGS.split(), *includes, "-c", str(file), "-o", f"{file}.o"]
        subprocess.run(command, cwd=source, check=True)
        return Path(f"{file}.o")

    files = [
        source / "nanobind/src/nb_combined.cpp",
        *source.glob("python/**/*.cpp"),
        *source.glob("src/**/*.cpp"),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(compile_one, files))
    subprocess.run([compiler, "-shared", *objects, "-pthread", "-ldl", "-o", extension], check=True)
    return source / "python"
