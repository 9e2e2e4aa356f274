"""The graph of a `torch.export.ExportedProgram`. Its weights become constants."""

from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.export.graph_signature import InputKind, OutputKind

from tenfold import te
from tenfold.custom import custom_op
from tenfold.errors import Unsupported
from tenfold.graph import Graph
from tenfold.operands import as_tensor
from tenfold.pytorch.importer import convert, kept_whole, recorded, require_all, stand_in
from tenfold.pytorch.numbers import NUMBER, fixed
from tenfold.pytorch.tensors import to_array
from tenfold.values import Tensor

_NO_LIMIT = 2**62
# These are in Core ATen, but torch.compile decomposes them, so the tables have no need of them.
_ALSO_DECOMPOSED = [torch.ops.aten.upsample_nearest2d.vec, torch.ops.aten.upsample_bilinear2d.vec]


@custom_op("within", domain="torch")
def _within(x: Tensor, *, axis: int, low: int, high: int) -> Tensor:
    size = x.shape[axis]
    limits = f"at least {low}" if high == _NO_LIMIT else f"from {low} to {high}"
    te.require(
        (size >= low) & (size <= high), f"it was exported for sizes {limits} on axis {axis}, not {{}}", size
    )
    return x


def _in_range(x: Tensor, like: Any, ranges: Any) -> Tensor:
    """The tracer may have taken a branch that only these sizes take. As in PyTorch, 0 and 1 count as 2."""
    for axis, size in enumerate(like.shape):
        if fixed(size) is None and (known := ranges.get(size.node.expr)) is not None:
            low, high = int(known.lower) if known.lower > 2 else 0, int(min(known.upper, _NO_LIMIT))
            if (low, high) != (0, _NO_LIMIT):
                x = _within(x, axis=axis, low=low, high=high)
    return x


def graph_of(exported: Any) -> Graph:
    decompositions = torch.export.default_decompositions()
    decompositions.update(get_decompositions(_ALSO_DECOMPOSED))
    program = exported.run_decompositions(kept_whole(decompositions))
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    changed = [str(spec.target) for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT]
    if changed:
        raise Unsupported(f"the program writes to {', '.join(changed)}: use eval(), or torch.compile")

    inputs, values = [], []
    for spec, node in zip(signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True):
        like = recorded(node)
        if isinstance(like, NUMBER) and fixed(like) is None:
            raise Unsupported(f"the input '{node.name}' is a dynamic number: fix it, or make it a tensor")
        value = stand_in(like, node.name)
        if isinstance(value, Tensor) and spec.kind == InputKind.USER_INPUT:
            inputs.append(value)
            value = _in_range(value, like, program.range_constraints)
        elif isinstance(value, Tensor):
            value = as_tensor(to_array(stored[spec.target]))
        values.append(value)
    outputs, missing, checks = convert(program.graph_module, values)
    require_all(missing)
    return Graph(inputs, [output for output in outputs if output is not None], measured=checks)
