"""What is raced: each workload's name and inputs, and where its exported files are cached."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]
Sizes = Mapping[str, int]
Fill = Callable[[np.random.Generator, tuple[int, ...]], Array]

EXPORTERS = ("dynamo", "torchscript")


@dataclass(frozen=True)
class Input:
    """One input of a workload. The named dimensions are those that a dynamic export leaves open."""

    name: str
    shape: tuple[int | str, ...]
    fill: Fill


@dataclass(frozen=True)
class Workload:
    """A model or a kernel, with the sizes at which it is raced."""

    name: str
    inputs: tuple[Input, ...]
    sizes: Sizes

    def feed(self, sizes: Sizes, seed: int = 0) -> Feed:
        """Draws inputs, in the order in which the model takes them."""
        rng = np.random.default_rng(seed)
        return {
            x.name: x.fill(rng, tuple(sizes[dim] if isinstance(dim, str) else dim for dim in x.shape))
            for x in self.inputs
        }


def normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def below(limit: int) -> Fill:
    return lambda rng, shape: rng.integers(limit, size=shape, dtype=np.int64)


def ascending_below(limit: int) -> Fill:
    return lambda rng, shape: np.sort(below(limit)(rng, shape))


def padding_mask(_: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Masks the last eighth of each sequence, so that ignoring the mask gives a wrong answer."""
    mask = np.ones(shape, np.int64)
    mask[:, shape[1] - shape[1] // 8 :] = 0
    return mask


def workload(name: str, *inputs: Input, **sizes: int) -> Workload:
    return Workload(name, inputs, sizes)


def vision(name: str, height: int = 224, width: int = 224) -> Workload:
    image = Input("image", ("batch", 3, "height", "width"), normal)
    return workload(name, image, batch=1, height=height, width=width)


def text(name: str, length: int, *, token_types: bool = True) -> Workload:
    shape = ("batch", "sequence")
    inputs = [Input("input_ids", shape, below(30_522)), Input("attention_mask", shape, padding_mask)]
    if token_types:
        inputs.append(Input("token_type_ids", shape, below(2)))
    return workload(name, *inputs, batch=1, sequence=length)


MODELS = (
    vision("resnet18"),
    vision("resnet50"),
    vision("unet", 128, 128),
    vision("mobilenet_v2"),
    vision("efficientnet_b0"),
    vision("convnext_tiny"),
    workload("vit_small", Input("image", ("batch", 3, 224, 224), normal), batch=1),
    text("bert_base", 128),
    text("minilm", 32),
    workload("whisper_encoder", Input("features", ("batch", 80, 3000), normal), batch=1),
    workload(
        "gpt2_decode",
        Input("input_ids", ("batch", 1), below(50_257)),
        *(
            Input(f"past_{part}{layer}", ("batch", 12, "past", 64), normal)
            for layer in range(12)
            for part in ("key", "value")
        ),
        batch=1,
        past=127,
    ),
    workload("lstm", Input("x", ("batch", "sequence", 128), normal), batch=1, sequence=100),
    workload(
        "graphsage",
        Input("x", (20_000, 64), normal),
        Input("sources", ("edges",), below(20_000)),
        Input("targets", ("edges",), below(20_000)),
        edges=200_000,
    ),
    workload(
        "dlrm",
        Input("dense", ("batch", 13), normal),
        Input("bags", ("batch", 8, 20), below(50_000)),
        batch=256,
    ),
    workload("mlp", Input("x", ("batch", 64), normal), batch=1),
)

KERNELS = (
    workload("batch_norm_relu", Input("x", ("batch", 64, 56, 56), normal), batch=8),
    workload("argmax_rows", Input("x", ("rows", 32_000), normal), rows=64),
    workload("argmax_channels", Input("x", ("batch", 21, 512, 512), normal), batch=1),
    workload(
        "scatter_nd_add",
        Input("data", (200, 200, 32), normal),
        Input("indices", ("rows", 2), below(200)),
        Input("updates", ("rows", 32), normal),
        rows=100_000,
    ),
    workload(
        "segment_sum",
        Input("data", (100_000, 64), normal),
        Input("indices", ("rows",), below(100_000)),
        Input("segment_ids", ("rows",), ascending_below(4096)),
        rows=200_000,
    ),
)

# Other architectures and awkward sizes, which show whether a gain on MODELS is a general one.
EXTRAS = (
    vision("resnext50"),
    vision("densenet121"),
    vision("squeezenet"),
    vision("mobilenet_v3"),
    vision("vgg11"),
    vision("resnet34_odd", 197, 251),
    text("distilbert_odd", 77, token_types=False),
)

# Published weights, downloaded on the first export.
TRAINED = (vision("resnet50_trained"),)

GROUPS = {"models": MODELS, "kernels": KERNELS, "extras": EXTRAS, "trained": TRAINED}
WORKLOADS = {member.name: member for group in GROUPS.values() for member in group}


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenfold-bench"


@dataclass(frozen=True)
class Case:
    """A workload as one ONNX file and one set of inputs."""

    name: str
    exporter: str = "dynamo"
    batch: int | None = None  # None, or a workload with no batch dimension, keeps the workload's sizes
    dynamic: bool = False

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def sizes(self) -> Sizes:
        sizes = dict(self.workload.sizes)
        if self.batch is not None and "batch" in sizes:
            sizes["batch"] = self.batch
        return sizes

    @property
    def model_path(self) -> Path:
        batch = f"-batch{self.batch}" if self.sizes != self.workload.sizes else ""
        dynamic = "-dynamic" if self.dynamic else ""
        return cache_directory() / f"{self.name}-{self.exporter}{batch}{dynamic}.onnx"

    @property
    def feed_path(self) -> Path:
        return self.model_path.with_suffix(".npz")

    def is_cached(self) -> bool:
        """The inputs are written last, so they exist only beside a whole, checked model."""
        return self.feed_path.exists() and self.model_path.exists()

    def load_feed(self) -> Feed:
        with np.load(self.feed_path) as arrays:
            return dict(arrays)
