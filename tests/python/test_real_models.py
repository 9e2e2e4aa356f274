"""Published and exported models give ONNX Runtime's answers, within 1e-4 of the largest output."""

import re

import numpy as np
import pytest

import tenfold
from bench.cache import export_cases
from bench.workloads import EXPORTERS, WORKLOADS, Case
from onnx_models import onnx_runtime

pytestmark = pytest.mark.real_files


def assert_same_answers(path, feeds):
    ours, theirs = tenfold.compile(path), onnx_runtime(str(path))
    for feed in feeds:
        for actual, expected in zip(ours.run(feed).values(), theirs(feed), strict=True):
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max(), strict=True
            )


def download(repository, name):
    hub = pytest.importorskip("huggingface_hub", reason="downloading a model needs huggingface_hub")
    try:
        return hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"cannot download {name} of {repository}: {error}")


def exported(case):
    if not case.is_cached():
        for package in ("torch", "torchvision", "timm", "transformers", "onnxscript"):
            pytest.importorskip(package, reason=f"exporting {case.name} needs {package}")
        assert not export_cases([case])
    return case.model_path


def test_published_minilm_at_any_size_from_one_compile():
    sizes = [
        (1, 1),
        (1, 2),
        (1, 17),
        (1, 128),
        (1, 512),
        (2, 511),
        (3, 31),
        (7, 64),
        (32, 1),
        (32, 33),
        (32, 512),
    ]
    assert_same_answers(
        download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        (WORKLOADS["minilm"].feed({"batch": batch, "sequence": length}) for batch, length in sizes),
    )


def test_dynamic_minilm_has_no_index_arithmetic_in_its_inner_loops():
    code = tenfold.emit(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "llvm", target="x86-64-v4")
    blocks = re.findall(r"^(\d+):.*\n((?: .*\n)+)", code, re.MULTILINE)
    loops = [body for label, body in blocks if re.search(rf"br .*label %{label}\b", body)]
    contractions = [body for body in loops if "phi <16 x float>" in body and "fmuladd" in body]
    assert len(contractions) >= 6
    for body in contractions:
        assert not re.search(r"= (select|[us]div|[us]rem) ", body), body


def test_trained_resnet50():
    case = Case("resnet50_trained")
    if not case.is_cached():
        download("timm/resnet50.a1_in1k", "model.safetensors")
    assert_same_answers(exported(case), [case.load_feed()])


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "minilm"])
def test_fixed_shapes(name, exporter):
    case = Case(name, exporter)
    assert_same_answers(exported(case), [case.load_feed()])


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize(
    ("name", "other_sizes"),
    [
        ("resnet18", {"batch": 2, "height": 67, "width": 101}),
        ("mobilenet_v2", {"batch": 3, "height": 33, "width": 64}),
        ("minilm", {"batch": 5, "sequence": 77}),
    ],
)
def test_dynamic_shapes(name, other_sizes, exporter):
    case = Case(name, exporter, dynamic=True)
    assert_same_answers(exported(case), [case.load_feed(), case.workload.feed(other_sizes)])
