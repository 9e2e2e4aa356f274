"""Adds well-formed but odd ONNX models to the fuzzer's inputs: python fuzz/mutants.py SEEDS FOLDER COUNT

Changing bytes at random seldom gets past the parser, so these change attributes, shapes and inputs instead.
"""

import random
import sys
from pathlib import Path

import onnx
from onnx import numpy_helper

AWKWARD = [0, 0, 1, -1, -1, 2, -2, 3, -5, 33, 2**31, 2**62, 2**63 - 1, -(2**63)]
choose = random.Random(0)


def disturb(numbers: list[int]) -> list[int]:
    """Replaces, drops or adds one."""
    at = choose.randrange(len(numbers) + 1)
    added, dropped = choose.choice([(1, 1), (1, 1), (1, 1), (0, 1), (1, 0)])
    return [*numbers[:at], *[choose.choice(AWKWARD)] * added, *numbers[at + dropped :]]


def mutate(graph: onnx.GraphProto) -> None:
    node, kind = choose.choice(graph.node), choose.randrange(8)
    tables = [tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT64]
    if kind < 3 and node.attribute:
        attribute = choose.choice(node.attribute)
        attribute.i = choose.choice(AWKWARD)
        attribute.ints[:] = disturb(list(attribute.ints))
    elif kind < 5 and tables:
        tensor = choose.choice(tables)
        values = disturb(numpy_helper.to_array(tensor).ravel().tolist())
        shape = [len(values)] if tensor.dims or len(values) != 1 else []
        tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, tensor.data_type, shape, values))
    elif kind == 7 and node.input:
        node.input[choose.randrange(len(node.input))] = choose.choice(["", *node.input])
    elif graph.input:
        shape_of = choose.choice(graph.input).type.tensor_type.shape
        sizes = disturb([d.dim_value for d in shape_of.dim])
        shape_of.CopyFrom(onnx.TensorShapeProto(dim=[{"dim_value": size} for size in sizes]))


seeds, folder = sorted(Path(sys.argv[1]).glob("*.onnx")), Path(sys.argv[2])
for number in range(int(sys.argv[3])):
    model = onnx.load(choose.choice(seeds))
    for _ in range(choose.randint(1, 2)):
        mutate(model.graph)
    (folder / f"mutant{number}").write_bytes(model.SerializeToString())
