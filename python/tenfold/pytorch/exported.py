"""The graph of a `torch.export.ExportedProgram`. Its weights become constants."""

from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from tenfold.errors import Unsupported
from tenfold.graph import Graph
from tenfold.operands import as_tensor
from tenfold.pytorch.importer import convert, kept_whole, listed, recorded, stand_in
from tenfold.pytorch.tensors import to_array
from tenfold.values import Tensor


def graph_of(exported: Any) -> Graph:
    program = exported.run_decompositions(kept_whole(torch.export.default_decompositions()))
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    changed = [str(spec.target) for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT]
    if changed:
        raise Unsupported(f"the program writes to {', '.join(changed)}: use eval(), or torch.compile")

    inputs, values = [], []
    for spec, node in zip(signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True):
        value = stand_in(recorded(node), node.name)
        if isinstance(value, Tensor) and spec.kind == InputKind.USER_INPUT:
            inputs.append(value)
        elif isinstance(value, Tensor):
            value = as_tensor(to_array(stored[spec.target]))
        values.append(value)
    outputs, missing = convert(program.graph_module, values)
    if missing:
        raise Unsupported(f"the program has operators that are not supported: {listed(missing)}")
    return Graph(inputs, [output for output in outputs if output is not None])
