"""In CI, where everything is installed and reachable, a test that would skip fails instead.

Only the processor can excuse a test there: give a reason that starts with "this processor".
Elsewhere, skipped tests are listed in the file that TENFOLD_SKIPPED names, for a run with more installed.
"""

import functools
import importlib
import os
from collections.abc import Generator

import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_compile_cache(tmp_path_factory: pytest.TempPathFactory) -> None:
    os.environ["TENFOLD_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["TENFOLD_CACHE_MB"] = "64"


@pytest.fixture(scope="session")
def opencl() -> None:
    importlib.import_module("gpus").require_opencl()


@pytest.fixture(scope="session")
def nvrtc() -> None:
    importlib.import_module("gpus").require_nvrtc()


@pytest.fixture(params=["host", pytest.param("opencl", marks=pytest.mark.gpu)])
def target(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    """Runs a test on each target, which becomes the default of `tenfold.compile`."""
    if request.param == "opencl":
        request.getfixturevalue("opencl")
        tenfold, gpus = map(importlib.import_module, ["tenfold", "gpus"])
        monkeypatch.setattr(tenfold, "compile", functools.partial(tenfold.compile, target=gpus.GPU))
    return str(request.param)


def _forbid_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    if not report.skipped or not isinstance(report.longrepr, tuple):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if os.environ.get("CI") and not reason.startswith("this processor"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {reason}"
    elif path := os.environ.get("TENFOLD_SKIPPED"):
        with open(path, "a") as skipped:
            print(report.nodeid, file=skipped)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    _forbid_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    _forbid_skip(report)
    return report
