"""Holds the PyTorch front end's compiled code to eager mode, on PyTorch's own operator samples."""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import tenfold
from tenfold.pytorch import compiled, importer

DECOMPOSITIONS = importer.kept_whole(dict(core_aten_decompositions()))
MOST_ELEMENTS = 5000


def samples(op: Any, count: int) -> Iterator[Any]:
    """A spread of `count` in float32, and fewer in other types. PyTorch leaves the order of ties open."""
    others = 0 if op.name in ("topk", "sort", "argsort") else -(-count // 5)
    for dtype, wanted in ((torch.float32, count), (torch.int32, others), (torch.bool, others)):
        if dtype in op.supported_dtypes("cpu"):
            torch.manual_seed(0)
            some = list(islice(op.sample_inputs("cpu", dtype), 100))
            places = {len(some) * (2 * i + 1) // (2 * wanted) for i in range(wanted)}
            yield from (sample for place, sample in enumerate(some) if place in places)


def outcome(op: Any, sample: Any, tracing: str) -> tuple[str, list[str]]:
    """What became of the sample, and the reasons."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    inputs = [leaf.detach() for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if sum(tensor.numel() for tensor in inputs) > MOST_ELEMENTS:
        return "too large", []

    def function(*given: Any) -> Any:
        copies = (tensor.clone() for tensor in given)
        filled = [next(copies) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = tree_unflatten(filled, structure)
        return [leaf for leaf in tree_leaves(op.op(first, *args, **kwargs)) if isinstance(leaf, torch.Tensor)]

    try:
        expected = function(*inputs)
        with enable_python_dispatcher():
            pure = dispatch_functionalize(function, FunctionalTensorMode())
            module = make_fx(pure, DECOMPOSITIONS, tracing, _allow_non_fake_inputs=True)(*inputs)
    except Exception:
        return "not traced by PyTorch", []
    if not expected:
        return "not traced by PyTorch", []
    module.graph.eliminate_dead_code()
    nodes = module.graph.find_nodes(op="placeholder")
    try:
        _, missing, _ = importer.convert(
            module, [importer.stand_in(importer.recorded(x), x.name) for x in nodes]
        )
        if missing:
            return "left to eager mode", list(set(missing.values()))
        results = compiled.native(module, {}, {"threads": 1})(inputs)
        torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-3, equal_nan=True)
    except (AssertionError, tenfold.Error) as error:
        return "wrong", [f"{op.full_name} {sample.summary()}: {error}"]
    return "right", []


def sweep(
    ops: Sequence[Any], count: int, tracing: str = "fake"
) -> tuple[Counter[str], dict[str, Counter[str]]]:
    """How many samples had each outcome, and the reasons for each."""
    counts, reasons = Counter[str](), dict[str, Counter[str]]()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        for op in ops:
            for sample in samples(op, count):
                what, why = outcome(op, sample, tracing)
                counts[what] += 1
                reasons.setdefault(what, Counter()).update(why)
    return counts, reasons


def operators() -> list[Any]:
    """All but those whose results are uninitialised."""
    return [op for op in op_db if "empty" not in op.name and not op.name.startswith("resize")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="operators, such as add or conv2d (default: all)")
    parser.add_argument("--samples", type=int, default=5, help="of each operator in float32 (default: 5)")
    parser.add_argument("--dynamic", action="store_true", help="trace with symbolic sizes")
    args = parser.parse_args()
    ops = [op for op in operators() if not args.names or op.name.removeprefix("nn.functional.") in args.names]
    counts, reasons = sweep(ops, args.samples, "symbolic" if args.dynamic else "fake")
    for what, listed in reasons.items():
        for reason, count in listed.most_common():
            print(f"{what}, {count}: {reason}")
    print(", ".join(f"{count} {what}" for what, count in counts.most_common()))
    return 1 if counts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
