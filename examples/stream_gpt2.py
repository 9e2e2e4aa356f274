"""Streams text from GPT-2, with its keys and values kept in place: `python -m examples.stream_gpt2 PROMPT`

The first run downloads the model and exports it, which needs transformers, torch and onnxscript.
"""

import argparse
from collections.abc import Iterator

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import tenfold
from bench.published import Published

CONTEXT = 1024
END_OF_TEXT = 50256


def continuation(model: tenfold.Model, prompt: list[int], count: int) -> Iterator[int]:
    """The likeliest next token, `count` times. The prompt is one step, and each token another."""
    cache, new = model.new_cache(capacity=CONTEXT), prompt
    for _ in range(min(count, CONTEXT + 1 - len(prompt))):
        token = int(cache([new])[0, -1].argmax())
        if token == END_OF_TEXT:
            return
        yield token
        new = [token]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.stream_gpt2")
    parser.add_argument("prompt", nargs="?", default="A compiler is")
    parser.add_argument("--tokens", type=int, default=60, metavar="N", help="how many to add (default: 60)")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    prompt = tokenizer.encode(args.prompt).ids or [END_OF_TEXT]
    if len(prompt) > CONTEXT:
        parser.error(f"the prompt has {len(prompt)} tokens, and GPT-2 takes {CONTEXT}")
    model = tenfold.compile(Published("gpt2").model_path, kv_cache=True)
    assert isinstance(model, tenfold.Model)

    print(args.prompt, end="", flush=True)
    text = DecodeStream()  # A character may span several tokens.
    for token in continuation(model, prompt, args.tokens):
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
