"""The graph of a `torch.export.ExportedProgram`. Its weights become constants."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.export.exported_program import _get_shape_env
from torch.export.graph_signature import InputKind, OutputKind

from tenfold import te
from tenfold.calls import Sizes
from tenfold.custom import custom_op
from tenfold.errors import Unsupported
from tenfold.graph import Graph
from tenfold.operands import as_tensor
from tenfold.pytorch.guards import guards_of
from tenfold.pytorch.importer import convert, kept_whole, recorded, require_all, stand_in
from tenfold.pytorch.numbers import NUMBER, fixed
from tenfold.pytorch.partition import addressed_by_offset
from tenfold.pytorch.resizing import with_eager_scales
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


@custom_op("guarded", domain="torch")
def _guarded(x: Tensor, *inputs: Tensor, conditions: Sequence[Any], texts: str) -> Tensor:
    """`x`, with a line of `texts` for each condition. It keeps the checks of `inputs` that nothing reads."""
    for condition, text in zip(conditions, texts.splitlines(), strict=True):
        te.require(condition != 0, f"it was exported for sizes where {text}")
    return x


def _in_range(x: Tensor, like: Any, ranges: Any) -> Tensor:
    """The tracer may have taken a branch that only these sizes take. As in PyTorch, 0 and 1 count as 2."""
    for axis, size in enumerate(like.shape):
        if fixed(size) is None and (known := ranges.get(size.node.expr)) is not None:
            low, high = int(known.lower) if known.lower > 2 else 0, int(min(known.upper, _NO_LIMIT))
            if (low, high) != (0, _NO_LIMIT):
                x = _within(x, axis=axis, low=low, high=high)
    return x


def _decomposed(exported: Any) -> Any:
    # A loaded program lists sizes such as 2*n among its symbols, and PyTorch then cannot decompose it.
    symbols = getattr(_get_shape_env(exported.graph_module), "var_to_range", {})
    for size in [size for size in symbols if not size.is_Symbol]:
        del symbols[size]
    decompositions = torch.export.default_decompositions()
    decompositions.update(get_decompositions(_ALSO_DECOMPOSED))
    return exported.run_decompositions(kept_whole(with_eager_scales(decompositions)))


def graph_of(exported: Any) -> Graph:
    program = _decomposed(exported)
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    changed = [str(spec.target) for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT]
    if changed:
        raise Unsupported(f"the program writes to {', '.join(changed)}: use eval(), or torch.compile")

    given, inputs, in_range, values = [], [], [], []
    for spec, node in zip(signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True):
        like = recorded(node)
        if isinstance(like, NUMBER) and fixed(like) is None:
            raise Unsupported(f"the input '{node.name}' is a dynamic number: fix it, or make it a tensor")
        value = stand_in(like, node.name)
        if spec.kind == InputKind.USER_INPUT:
            given.append(node)
        if isinstance(value, Tensor) and spec.kind == InputKind.USER_INPUT:
            inputs.append(value)
            in_range.append(value := _in_range(value, like, program.range_constraints))
        elif isinstance(value, Tensor):
            value = as_tensor(to_array(stored[spec.target]))
        values.append(value)
    outputs, missing, checks = convert(program.graph_module, values)
    require_all(missing)
    if addressed_by_offset(program.graph).intersection(given):
        raise Unsupported("as_strided with an offset into the storage of an input is not supported")

    guards = list(guards_of([exported, program], list(map(recorded, given))))
    conditions = Sizes([te.select(condition, 1, 0) for condition, _ in guards])
    texts = "\n".join(text for _, text in guards)
    results = [output for output in outputs if output is not None]
    results[:1] = [_guarded(first, *in_range, conditions=conditions, texts=texts) for first in results[:1]]
    return Graph(inputs, results, measured=checks)
