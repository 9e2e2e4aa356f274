"""Fills the cache of exported files from a separate process, which keeps PyTorch out of this one."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from bench.workloads import Case


def export_case(case: Case) -> str | None:
    """Returns the reason, if the export fails."""
    try:
        from bench.export import export

        export(case)
    except ModuleNotFoundError as error:
        return f"{error}; exporting needs torch, torchvision, timm, transformers and onnxscript"
    except Exception as error:  # the exporters' errors share no base class
        return f"{type(error).__name__}: {error}"
    return None


def export_cases(cases: list[Case]) -> list[Case]:
    """Returns the cases that could not be exported."""
    failed = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as exporter:
        for case in cases:
            print(f"exporting {case.model_path.name}", file=sys.stderr)
            if reason := exporter.submit(export_case, case).result():
                print(f"cannot export {case.name}: {reason}", file=sys.stderr)
                failed.append(case)
    return failed
