"""ONNX files as users have them: shipped in a package, or exported from Hugging Face with their weights.

Every dimension is left open. `python -m bench.published` races them against ONNX Runtime.
"""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bench.against_onnxruntime import main
from bench.workloads import Case, Feed, Fill, Input, Workload, below, cache_directory, normal, workload


def fixed(value: object, dtype: type) -> Fill:
    return lambda _, shape: np.full(shape, value, dtype)


def in_package(package: str, pattern: str) -> Callable[[], Path]:
    def locate() -> Path:
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"No module named '{package}'")
        return max(Path(spec.origin).parent.glob(pattern))

    return locate


def on_hub(repository: str, name: str) -> Callable[[], Path]:
    def download() -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(repository, name))

    return download


def export(case: Case, path: Path) -> None:
    from bench.published_export import export

    export(case, path)


def exported(case: Case) -> Path:
    """Exports on first use, from another process, which keeps PyTorch out of this one."""
    path = cache_directory() / f"{case.name}-{case.exporter}-published" / "model.onnx"
    if not path.exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(export, case, path).result()
    return path


def cache_of(layers: int, heads: int) -> list[Input]:
    parts = [f"past_{part}{layer}" for layer in range(layers) for part in ("key", "value")]
    return [Input(part, ("batch", heads, "past", 64), normal) for part in parts]


def ocr(name: str, part: str, height: int | str, /, **sizes: int) -> tuple[Workload, Callable[[], Path]]:
    image = Input("x", ("batch", 3, height, "width"), normal)
    return workload(name, image, batch=1, **sizes), in_package("rapidocr", f"models/*_{part}_*.onnx")


TOKENS = Input("input_ids", ("batch", "sequence"), below(50_000))
ENCODED = Input("encoded", ("batch", 1500, 384), normal)

# Each has its workload and finds its file, or is exported if it has no way to.
ENTRIES: list[tuple[Workload, Callable[[], Path] | None]] = [
    ocr("ocr_detector", "det", "height", height=736, width=736),
    ocr("ocr_recogniser", "rec", 48, width=320),
    (
        workload(
            "silero_vad",
            Input("input", ("batch", 576), normal),
            Input("state", (2, "batch", 128), normal),
            Input("sr", (), fixed(16_000, np.int64)),
            batch=1,
        ),
        in_package("silero_vad", "data/silero_vad.onnx"),
    ),
    (
        workload(
            "piper",
            Input("input", (1, "phonemes"), below(100)),
            Input("input_lengths", (1,), fixed(60, np.int64)),
            Input("scales", (3,), fixed([0, 1, 0], np.float32)),
            phonemes=60,
        ),
        on_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    ),
    (workload("gpt2", TOKENS, *cache_of(12, 12), batch=1, sequence=1, past=127), None),
    (workload("whisper_encoder", Input("features", ("batch", 80, 3000), normal), batch=1), None),
    (workload("whisper_decoder", TOKENS, ENCODED, *cache_of(4, 6), batch=1, sequence=1, past=20), None),
]
FILES = {entry[0].name: entry for entry in ENTRIES}


@dataclass(frozen=True)
class Published(Case):
    dynamic: bool = True

    @property
    def workload(self) -> Workload:
        return FILES[self.name][0]

    @property
    def model_path(self) -> Path:
        locate = FILES[self.name][1]
        return locate() if locate else exported(self)

    def load_feed(self) -> Feed:
        return self.workload.feed(self.sizes)


if __name__ == "__main__":
    sys.exit(main("bench.published", "Races published ONNX files.", [Published(name) for name in FILES]))
