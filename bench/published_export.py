"""Exports GPT-2 and whisper-tiny from Hugging Face, with their weights and a cache of keys and values."""

# PyTorch is optional, so the type checker may know nothing of nn.Module.
# mypy: allow-subclassing-any

from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers
from torch import Tensor, nn

from bench.export import write_model
from bench.workloads import Case

# Tracing fixes a size of 0 or 1, and takes equal sizes for one dimension.
TRACED_SIZES = {"batch": 2, "sequence": 3, "past": 5}


def cache_from(past: tuple[Tensor, ...]) -> Any:
    return transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))


def parts_of(cache: Any) -> tuple[Tensor, ...]:
    return tuple(part for layer in cache.layers for part in (layer.keys, layer.values))


class Gpt2(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")

    def forward(self, input_ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = cache_from(past)
        return self.model(input_ids, cache, use_cache=True).logits, *parts_of(cache)


class Whisper(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


class WhisperEncoder(Whisper):
    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        return (self.whisper.model.encoder(features).last_hidden_state,)


class WhisperDecoder(Whisper):
    def forward(self, input_ids: Tensor, encoded: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.EncoderDecoderCache(cache_from(past), transformers.DynamicCache())
        decoded = self.whisper.model.decoder(
            input_ids, encoder_hidden_states=encoded, past_key_values=cache, use_cache=True
        )
        return self.whisper.proj_out(decoded.last_hidden_state), *parts_of(cache.self_attention_cache)


MODULES: dict[str, Callable[[], nn.Module]] = {
    "gpt2": Gpt2,
    "whisper_encoder": WhisperEncoder,
    "whisper_decoder": WhisperDecoder,
}


def export(case: Case, path: Path) -> None:
    """The folder of `path` appears only when its files are whole."""
    module = MODULES[case.name]().eval().requires_grad_(False)
    unfinished = path.parent.with_suffix(".partial")
    unfinished.mkdir(parents=True, exist_ok=True)
    write_model(case, module, case.workload.feed(TRACED_SIZES), unfinished / path.name)
    unfinished.rename(path.parent)
