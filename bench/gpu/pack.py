"""Packs compiled models, their expected outputs and the runtime's source, for a machine with a GPU."""

import argparse
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import nanobind
import numpy as np
import torch

import tenfold
from bench.gpu.cases import Case, cases, samples

ROOT = Path(__file__).resolve().parents[2]
RUNTIME = ("include", "src/support", "src/runtime", "python/tenfold", "python/bindings/runtime")
LARGEST_BYTES = 60_000_000


def copy_sources(kit: Path) -> None:
    """With the headers of NumPy and the source of nanobind, which the runtime's Python module needs."""
    ignore = shutil.ignore_patterns("__pycache__")
    for folder in RUNTIME:
        shutil.copytree(ROOT / folder, kit / "source" / folder, ignore=ignore)
    for file in (ROOT / "python/bindings").glob("*.*"):
        shutil.copy(file, kit / "source/python/bindings")
    shutil.copytree(Path(nanobind.include_dir()).parent, kit / "source/nanobind", ignore=ignore)
    shutil.copytree(np.get_include(), kit / "source/numpy")
    shutil.copytree(ROOT / "bench/gpu", kit / "bench/gpu", ignore=ignore)
    for name in ("__init__.py", "accuracy.py", "workloads.py"):
        shutil.copy(ROOT / "bench" / name, kit / "bench")
    (kit / "__main__.py").write_text("from bench.gpu.run import main\n\nmain()\n")


def add_case(case: Case, stem: Path, target: str) -> None:
    module, inputs = case.module(), case.inputs()
    tensors = tuple(map(torch.from_numpy, inputs))
    tenfold.compile(torch.export.export(module, tensors), target=target).save(stem.with_suffix(".tenfold"))
    # Most CPUs take minutes for a large product of halves.
    output = module(*(x.float() if x.is_floating_point() else x for x in tensors)).numpy()
    output = output.astype(case.dtype) if output.dtype.kind == "f" else output
    np.savez(stem.with_suffix(".npz"), allow_pickle=False, **samples([output, *inputs]))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gpu.pack", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="CASE", help=f"of {', '.join(cases(True))}; all by default"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("tenfold-gpu.tar"))
    parser.add_argument("--target", default="cuda-sm90", help="such as cuda-sm90, the default, or opencl")
    parser.add_argument("--small", action="store_true", help="tiny inputs, to try the kit itself")
    options = parser.parse_args()
    known = cases(options.small)
    names = options.names or list(known)
    if unknown := sorted(set(names) - set(known)):
        parser.error(f"unknown case {unknown[0]}")

    with tempfile.TemporaryDirectory() as folder:
        kit = Path(folder)
        copy_sources(kit)
        (kit / "models").mkdir()
        for name in names:
            print(f"compiling {name}", file=sys.stderr)
            add_case(known[name], kit / "models" / name, options.target)
        (kit / "kit.json").write_text(
            json.dumps({"target": options.target, "small": options.small, "cases": names})
        )
        with tarfile.open(options.output, "w") as archive:
            archive.add(kit, "tenfold-gpu")

    size = options.output.stat().st_size
    print(f"{size / 1e6:.1f} MB. With the GPU: tar xf {options.output.name} && python tenfold-gpu")
    if size > LARGEST_BYTES:
        sys.exit(f"the kit should be under {LARGEST_BYTES // 10**6} MB")


if __name__ == "__main__":
    main()
