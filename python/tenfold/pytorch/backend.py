"""`torch.compile(module, backend="tenfold")`.

Each run of supported operators is compiled, and the rest is eager.
"""

import ctypes
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.fx.passes.split_module import split_module

from tenfold import ops, te
from tenfold.compiler import compile
from tenfold.errors import Unsupported
from tenfold.graph import Graph
from tenfold.operands import as_tensor
from tenfold.pytorch.importer import convert, is_size, kept_whole, listed, recorded, stand_in
from tenfold.pytorch.tensors import to_array, to_torch
from tenfold.values import Expr, Tensor

log = logging.getLogger("tenfold")

# Weights that have changed this often will likely go on changing, so from then on they are plain inputs.
_MOST_PACKINGS = 3


def _fingerprint(weight: Any) -> tuple[Any, ...]:
    """Not every write counts as a version: not one through .data, say.

    So the first bytes are compared too.
    """
    address = weight.data_ptr()
    version = None if weight.is_inference() else weight._version
    return address, version, ctypes.string_at(address, min(weight.nbytes, 64))


def _memory_order(like: Any) -> list[int]:
    """The axes from outermost to innermost, as eager mode would store them."""
    return sorted(range(like.ndim), key=lambda d: -optimization_hint(like.stride(d)) or -(2**62))


class _Compiled(torch.nn.Module):  # type: ignore[misc]
    """A graph of supported operators. It compiles on its first call, which shows it the weights."""

    def __init__(self, module: Any, weight_names: set[str], options: Mapping[str, Any]) -> None:
        super().__init__()
        self._eager = module
        self._options = options
        self._nodes = list(module.graph.find_nodes(op="placeholder"))
        self._weights = [
            place
            for place, node in enumerate(self._nodes)
            if node.name in weight_names
            and recorded(node).is_contiguous()
            and isinstance(recorded(node).numel(), int)
        ]
        self._packings = 0
        self._state: tuple[list[int], Any, Any] = ([], None, None)

    def forward(self, *args: Any) -> Any:
        if any(type(value) is int and value < 0 for value in args):
            return self._eager(*args)  # Integers become sizes, which cannot be negative.
        weights, prints, run = self._state
        if prints != [_fingerprint(args[place]) for place in weights]:
            self._packings += 1
            weights = self._weights if self._packings <= _MOST_PACKINGS else []
            run = self._compile(args, weights)
            # The weights are kept alive, so that no others can take their addresses.
            self._packed = [args[place].detach() for place in weights]
            self._state = weights, [_fingerprint(args[place]) for place in weights], run
        return run(args)

    def _compile(self, args: tuple[Any, ...], weights: list[int]) -> Any:
        values = [stand_in(recorded(node), node.name) for node in self._nodes]
        for place in weights:
            values[place] = as_tensor(to_array(args[place]))
        tensors = [p for p, value in enumerate(values) if isinstance(value, Tensor) and p not in weights]
        # An integer arrives as the size of an input with no elements.
        sizes = [place for place, value in enumerate(values) if isinstance(value, Expr)]
        inputs = [values[p] for p in tensors] + [
            te.placeholder((values[p], 0), "bool", f"size {p}") for p in sizes
        ]

        results, _ = convert(self._eager, values)
        given = self._eager.graph.output_node().args[0]
        is_tuple = isinstance(given, tuple | list)
        outputs, finishers = [], []
        for result, node in zip(results, given if is_tuple else [given], strict=True):
            order = [] if is_size(result) else _memory_order(recorded(node))
            outputs.append(ops.transpose(result, order))
            finishers.append(int if is_size(result) else _restoring(order))
        model = compile(Graph(inputs, outputs), **self._options)

        def run(args: tuple[Any, ...]) -> Any:
            arrays = model(
                *[to_array(args[p]) for p in tensors], *[np.empty((args[p], 0), bool) for p in sizes]
            )
            made = [
                finish(a)
                for finish, a in zip(finishers, arrays if len(outputs) > 1 else [arrays], strict=True)
            ]
            return tuple(made) if is_tuple else made[0]

        return run


def _restoring(order: list[int]) -> Any:
    inverse = np.argsort(order).tolist()
    return lambda array: to_torch(array.transpose(inverse))


def _compile_aten(module: Any, fallback: bool, options: Mapping[str, Any]) -> Any:
    inputs = list(module.graph.find_nodes(op="placeholder"))
    facts = torch._guards.TracingContext.get().fw_metadata
    weights = {inputs[p].name for p in facts.static_input_indices if not facts.input_info[p].mutates_data}
    with unset_fake_temporarily():
        _, missing = convert(module, [stand_in(recorded(node), node.name) for node in inputs])
    if missing and not fallback:
        raise Unsupported(f"the model has operators that are not supported: {listed(missing)}")
    if missing:
        log.warning("tenfold: running in eager mode: %s", listed(missing))

    # Even parts are compiled, and odd ones eager.
    parts, part = {}, 0
    for node in module.graph.nodes:
        if node.op == "call_function":
            parts[node] = part = part + (part % 2 != (node in missing))
    whole = split_module(
        module, None, lambda node: parts.get(node, 0), keep_original_order=True, keep_original_node_name=True
    )
    for name, child in list(whole.named_children()):
        is_even = name.startswith("submod_") and int(name.removeprefix("submod_")) % 2 == 0
        if is_even and child.graph.output_node().all_input_nodes:
            setattr(whole, name, _Compiled(child, weights, options))
    return make_boxed_func(whole)


def backend(module: Any, inputs: list[Any], *, options: Mapping[str, Any] | None = None) -> Any:
    """`options` are those of `tenfold.compile`, and "fallback": if that is False, nothing may run in eager
    mode.
    """
    rest = dict(options or {})
    fallback = rest.pop("fallback", True)
    if torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in inputs):
        if not fallback:
            raise Unsupported("gradients are not supported: use torch.no_grad()")
        log.warning(
            "tenfold: running in eager mode, since the call needs gradients; torch.no_grad() avoids that"
        )
        return module.forward

    def compiler(aten: Any, _: Any) -> Any:
        return _compile_aten(aten, fallback, rest)

    decompositions = kept_whole(dict(core_aten_decompositions()))
    return aot_autograd(fw_compiler=compiler, decompositions=decompositions)(module, inputs)
