"""Each workload as a PyTorch module that takes its inputs by position and returns tensors."""

# PyTorch is optional, so the type checker may know nothing of nn.Module.
# mypy: allow-subclassing-any

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import timm
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models


def transformer(family: str, head: Any = transformers.AutoModel, **config: int) -> Any:
    """Builds a Hugging Face architecture, at its family's default size unless `config` changes it."""
    return head.from_config(transformers.AutoConfig.for_model(family, **config))


def perceptron(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def double_convolution(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


def sum_rows_into(count: int, rows: Tensor, destinations: Tensor) -> Tensor:
    """Adds each row to its destination, with the index expanded to every element as graph libraries do."""
    index = destinations[:, None].expand_as(rows)
    return rows.new_zeros(count, rows.shape[1]).scatter_add(0, index, rows)


class UNet(nn.Module):
    """Three levels, with max pooling on the way down and bilinear resizing on the way up."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = double_convolution(3, 32)
        self.down = nn.ModuleList([double_convolution(32, 64), double_convolution(64, 128)])
        self.up = nn.ModuleList([double_convolution(128 + 64, 64), double_convolution(64 + 32, 32)])
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        skips = []
        for block in self.down:
            skips.append(x)
            x = block(functional.max_pool2d(x, 2))
        for block in self.up:
            x = functional.interpolate(x, scale_factor=2, mode="bilinear")
            x = block(torch.cat([x, skips.pop()], dim=1))
        logits: Tensor = self.head(x)
        return logits


class Bert(nn.Module):
    def __init__(self, **config: int) -> None:
        super().__init__()
        self.model = transformer("bert", **config)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor
    ) -> tuple[Tensor, ...]:
        result = self.model(input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)
        return result.last_hidden_state, result.pooler_output


class DistilBert(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformer("distilbert")

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        hidden: Tensor = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return hidden


class WhisperEncoder(nn.Module):
    """The encoder of Whisper tiny, which is the size that the default configuration describes."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformer("whisper").encoder

    def forward(self, features: Tensor) -> Tensor:
        hidden: Tensor = self.model(features).last_hidden_state
        return hidden


class Gpt2Decode(nn.Module):
    """One step of GPT-2: a token and each layer's keys and values in, logits and the longer cache out."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformer("gpt2", transformers.AutoModelForCausalLM)

    def forward(self, input_ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(input_ids, cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(128, 256, num_layers=2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        hidden: Tensor = self.lstm(x)[0]
        return hidden


class SageLayer(nn.Module):
    """Combines each node with the mean of the nodes that point to it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own = nn.Linear(inputs, outputs)
        self.neighbours = nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Tensor, sources: Tensor, targets: Tensor, degrees: Tensor) -> Tensor:
        mean = sum_rows_into(x.shape[0], x.index_select(0, sources), targets) / degrees
        combined: Tensor = self.own(x) + self.neighbours(mean)
        return combined


class GraphSage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = SageLayer(64, 64)
        self.classes = SageLayer(64, 16)

    def forward(self, x: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        degrees = sum_rows_into(x.shape[0], x.new_ones(targets.shape[0], 1), targets).clamp(min=1)
        x = self.hidden(x, sources, targets, degrees).relu()
        logits: Tensor = self.classes(x, sources, targets, degrees)
        return logits


class Dlrm(nn.Module):
    """Summed embedding bags and a dense feature, their pairwise dot products, and a perceptron on top."""

    def __init__(self, tables: int = 8, rows: int = 50_000, width: int = 64) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, width) for _ in range(tables))
        for weight in self.tables.parameters():
            nn.init.normal_(weight, std=0.1)  # at unit variance the dot products saturate the sigmoid
        self.bottom = perceptron(13, 128, width)
        self.top = perceptron(width + (tables + 1) ** 2, 256, 128, 1)

    def forward(self, dense: Tensor, bags: Tensor) -> Tensor:
        dense = self.bottom(dense).relu()
        pooled = [table(bags[:, i]).sum(dim=1) for i, table in enumerate(self.tables)]
        features = torch.stack([dense, *pooled], dim=1)
        products = features @ features.transpose(1, 2)
        return torch.sigmoid(self.top(torch.cat([dense, products.flatten(1)], dim=1)))


class Argmax(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.argmax(dim=1)


class ScatterAdd(nn.Module):
    def forward(self, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return data.index_put((indices[:, 0], indices[:, 1]), updates, accumulate=True)


class SegmentSum(nn.Module):
    def forward(self, data: Tensor, indices: Tensor, segment_ids: Tensor) -> Tensor:
        return sum_rows_into(4096, data.index_select(0, indices), segment_ids)


ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "resnet18": models.resnet18,
    "resnet50": models.resnet50,
    "unet": UNet,
    "mobilenet_v2": models.mobilenet_v2,
    "efficientnet_b0": models.efficientnet_b0,
    "convnext_tiny": models.convnext_tiny,
    "vit_small": partial(timm.create_model, "vit_small_patch16_224"),
    "bert_base": Bert,
    "minilm": partial(Bert, num_hidden_layers=6, hidden_size=384, intermediate_size=1536),
    "whisper_encoder": WhisperEncoder,
    "gpt2_decode": Gpt2Decode,
    "lstm": Lstm,
    "graphsage": GraphSage,
    "dlrm": Dlrm,
    "mlp": lambda: nn.Sequential(perceptron(64, 128, 64, 10), nn.Softmax(dim=1)),
    "batch_norm_relu": lambda: nn.Sequential(nn.BatchNorm2d(64), nn.ReLU()),
    "argmax_rows": Argmax,
    "argmax_channels": Argmax,
    "scatter_nd_add": ScatterAdd,
    "segment_sum": SegmentSum,
    "resnext50": models.resnext50_32x4d,
    "densenet121": models.densenet121,
    "squeezenet": models.squeezenet1_1,
    "mobilenet_v3": models.mobilenet_v3_large,
    "vgg11": models.vgg11,
    "resnet34_odd": models.resnet34,
    "distilbert_odd": DistilBert,
    "resnet50_trained": partial(timm.create_model, "resnet50.a1_in1k", pretrained=True),
}
