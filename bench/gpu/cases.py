"""What the kit checks and times. Weights and inputs come from seeds, so both machines make the same ones."""

# mypy: allow-subclassing-any

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 8192
SAMPLE = 16_381  # A prime, so that a sample meets all columns.


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def convolution(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True)]


def mobilenet_v2() -> nn.Module:
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2)]
    layers, width = convolution(3, 32, 3, 2), 32
    for expansion, outputs, repeats, first_stride in [*stages, (6, 320, 1, 1)]:
        for repeat in range(repeats):
            wide = width * expansion
            block = convolution(width, wide) if expansion > 1 else []
            block += convolution(wide, wide, 3, 1 if repeat else first_stride, groups=wide)
            block += convolution(wide, outputs)[:-1]
            layers.append((Residual if repeat else nn.Sequential)(*block))
            width = outputs
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)]
    return nn.Sequential(*layers, *convolution(width, 1280), *head)


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width)
        perceptron = Residual(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.rest = nn.Sequential(perceptron, nn.LayerNorm(width))

    def forward(self, x: Tensor) -> Tensor:
        heads = (
            part(x).unflatten(2, (-1, 64)).transpose(1, 2) for part in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return self.rest(self.norm(x + self.mix(attended)))


class Bert(nn.Module):
    """BERT-mini's 4 layers of width 256, with a smaller vocabulary, which keeps the kit small."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(VOCABULARY, width), nn.Parameter(torch.empty(512, width))
        self.layers = nn.Sequential(nn.LayerNorm(width), *(EncoderLayer(width) for _ in range(4)))

    def forward(self, ids: Tensor) -> Tensor:
        return self.layers(self.words(ids) + self.positions[: ids.shape[1]])


@dataclass(frozen=True)
class Case:
    """`bound` says what its speed is held against: a copy's bandwidth, cuBLAS, or eager PyTorch's latency."""

    bound: Literal["memory", "flops", "tensor cores", "latency"]
    make: Callable[[], nn.Module]
    shapes: list[tuple[int, ...]]
    takes_words: bool = False
    dtype: str = "float32"

    def module(self) -> nn.Module:
        """Matrices keep the size of activations, and the rest is near enough to its default to do so too."""
        module, random = self.make().eval().requires_grad_(False), np.random.default_rng(0)
        for value in module.state_dict().values():
            if value.is_floating_point():
                noise = torch.from_numpy(random.random(value.shape, np.float32)) * 2 - 1
                if value.ndim > 1:
                    value.copy_(noise * math.sqrt(4 / value[0].numel()))
                else:
                    value.copy_(noise / 4 + bool((value == 1).all()))
        return module

    def inputs(self) -> list[NDArray[Any]]:
        random = np.random.default_rng(1)
        if self.takes_words:
            return [random.integers(VOCABULARY, size=shape) for shape in self.shapes]
        return [(4 * random.random(shape, np.float32) - 2).astype(self.dtype) for shape in self.shapes]


def cases(small: bool) -> dict[str, Case]:
    """At full size, each array of a memory-bound kernel has 256 MB, far more than a GPU's cache."""
    n = 128 if small else 8192
    square, rows = (n, n), (8 * n, n // 8)

    def streaming(function: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Case:
        return Case("memory", lambda: Function(function), list(shapes))

    def normalizer() -> nn.Module:
        return nn.Sequential(nn.BatchNorm2d(64), nn.ReLU(inplace=True))

    return {
        "add": streaming(torch.add, square, square),
        "half_add": Case("memory", lambda: Function(torch.add), [(2 * n, n)] * 2, dtype="float16"),
        "bias_gelu": streaming(lambda x, bias: functional.gelu(x + bias), square, (n,)),
        "batch_norm_relu": Case("memory", normalizer, [(64, 64, n // 64, n // 64)]),
        "row_sum": streaming(lambda x: x.sum(1), square),
        "column_sum": streaming(lambda x: x.sum(0), square),
        "argmax": streaming(lambda x: x.argmax(1), square),
        "softmax": streaming(lambda x: x.softmax(1), rows),
        "layer_norm": Case("memory", lambda: nn.LayerNorm(rows[1]), [rows]),
        "matmul": Case("flops", lambda: Function(torch.matmul), [(n // 2, n // 2)] * 2),
        "half_matmul": Case(
            "tensor cores", lambda: Function(torch.matmul), [(n // 2, n // 2)] * 2, dtype="float16"
        ),
        "mobilenet_v2": Case("latency", mobilenet_v2, [(1, 3, 32, 32) if small else (1, 3, 224, 224)]),
        "bert": Case("latency", Bert, [(1, 16 if small else 128)], takes_words=True),
    }


def samples(arrays: Iterable[NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Elements from all over each array. Whole ones would not fit in the kit."""
    return {
        f"array{number}": array.ravel()[np.linspace(0, array.size - 1, min(SAMPLE, array.size), dtype=int)]
        for number, array in enumerate(arrays)
    }
