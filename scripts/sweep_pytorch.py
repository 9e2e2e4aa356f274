"""Holds the PyTorch front end to PyTorch's own operator samples, through the interpreter.

python scripts/sweep_pytorch.py [OPERATOR...]
"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import tenfold
from tenfold.pytorch import importer, tensors

MAPPED = {key.split(".")[0].lstrip("_") for key in importer.TABLE}
DECOMPOSED = """conv1d conv2d conv_transpose2d max_pool2d adaptive_avg_pool2d batch_norm group_norm layer_norm
rms_norm std all argsort split pad masked_fill relu6 interpolate roll stack clamp_min rsub __getitem__"""
DECOMPOSITIONS = importer.kept_whole(dict(core_aten_decompositions()))


def samples(op: Any) -> Iterator[Any]:
    """A spread of each type's. PyTorch leaves the order of ties in topk open, and integers have many."""
    for dtype, count in ((torch.float32, 14), (torch.int32, 0 if op.name == "topk" else 3)):
        if count and dtype in op.supported_dtypes("cpu"):
            some = list(islice(op.sample_inputs("cpu", dtype), 300))
            yield from some[:: max(1, len(some) // count)]


def outcome(op: Any, sample: Any) -> str:
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    inputs = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if sum(tensor.numel() for tensor in inputs) > 5000:
        return "too large"

    def function(*given: Any) -> Any:
        copies = (tensor.clone() for tensor in given)
        filled = [next(copies) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = tree_unflatten(filled, structure)
        return tree_leaves(op.op(first, *args, **kwargs))

    try:
        expected = function(*inputs)
        trace = make_fx(
            torch.func.functionalize(function), DECOMPOSITIONS, "fake", _allow_non_fake_inputs=True
        )
        module = trace(*inputs)
    except Exception:
        return "not traced by PyTorch"
    module.graph.eliminate_dead_code()
    values = [importer.stand_in(tensor, f"x{place}") for place, tensor in enumerate(inputs)]
    outputs, missing = importer.convert(module, values)
    if missing:
        return "left to eager mode"
    feed = {f"x{place}": tensors.to_array(tensor) for place, tensor in enumerate(inputs)}
    try:
        results = tenfold.interpret(tenfold.Graph(values, outputs), feed).values()
        torch.testing.assert_close(
            list(map(tensors.to_torch, results)), expected, rtol=1e-3, atol=1e-3, equal_nan=True
        )
    except (AssertionError, tenfold.Error) as error:
        print(op.name, sample.summary(), error)
        return "wrong"
    return "right"


def main() -> int:
    names = set(sys.argv[1:]) or (MAPPED | set(DECOMPOSED.split())) - {"empty", "empty_permuted"}
    chosen = [op for op in op_db if op.name.removeprefix("nn.functional.") in names]
    counts = Counter(outcome(op, sample) for op in chosen for sample in samples(op))
    print(", ".join(f"{count} {what}" for what, count in counts.most_common()))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
