"""Seeded random graphs against ONNX Runtime, in which gathers, sorts and scatters feed windows and products.

TENFOLD_TEST_SCALE=20 runs twenty times as many seeds.
"""

import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_models import assert_close, compiled, onnx_runtime

SEEDS = range(60 * int(os.environ.get("TENFOLD_TEST_SCALE", "1")))
SIZES = [1, 2, 3, 4, 5, 7, 8, 16, 17, 31]


class Chain:
    """A graph that grows by one operator at a time. Its latest value is `x`, a float tensor of rank 4."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.feed = [], [], [], {}
        self.symbolic_share = self.pick(0, 0, 0.3, 1)
        self.x = self.fed(self.floats([self.pick(1, 2, 4), *(self.pick(*SIZES) for _ in range(3))]))
        self.outputs, self.shape = [], list(self.feed[self.x].shape)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def floats(self, shape):
        return self.rng.standard_normal(shape, np.float32)

    def places(self, size, shape):
        return self.rng.integers(-size, size, shape)

    def fed(self, value, fixes_last_axis=False):
        name = f"input{len(self.feed)}"
        shape = [None if self.rng.random() < self.symbolic_share else size for size in value.shape]
        shape[-1] = value.shape[-1] if fixes_last_axis else shape[-1]
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        self.feed[name] = value
        return name

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def operand(self, value):
        return self.pick(self.fed, self.constant)(value)

    def coordinates(self, value):
        """Their number decides a rank, and so is never symbolic."""
        return self.fed(value, fixes_last_axis=True) if self.pick(0, 1) else self.constant(value)

    def node(self, op, *inputs, outputs=1, **attributes):
        """Gives the name of its last result."""
        names = [f"value{len(self.nodes)}_{o}" for o in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[-1]

    def apply(self, op, *inputs, **attributes):
        self.node(op, self.x, *inputs, **attributes)
        self.x = self.nodes[-1].output[0]
        self.shape = list(onnx_runtime(self.model([self.x]))(self.feed)[0].shape)

    def shape_with(self, axis, size):
        return [*self.shape[:axis], size, *self.shape[axis + 1 :]]

    def model(self, outputs):
        results = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs)]
        graph = helper.make_graph(self.nodes, "g", self.inputs, results, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def gather(g, axis):
    g.apply("Gather", g.operand(g.places(g.shape[axis], g.pick(*SIZES))), axis=axis)


def gather_elements(g, axis):
    places = g.places(g.shape[axis], g.shape_with(axis, g.pick(*SIZES)))
    g.apply("GatherElements", g.operand(places), axis=axis)


def gather_nd(g, axis):
    shape = [g.pick(1, 2, 3), *(g.pick(*SIZES) for _ in range(axis))]
    g.apply("GatherND", g.coordinates(np.stack([g.places(n, shape) for n in g.shape[: axis + 1]], -1)))


def top_k(g, axis):
    k = g.constant(g.rng.integers(1, g.shape[axis] + 1, 1))
    g.apply("TopK", k, outputs=2, axis=axis, largest=g.pick(0, 1))


def sort_by_keys(g, axis):
    """The keys are an input, since rounding could change the order of computed ones."""
    order = g.node("TopK", g.fed(g.floats(g.shape)), g.constant([g.shape[axis]]), outputs=2, axis=axis)
    g.apply("GatherElements", order, axis=axis)


def compress(g, axis):
    kept = g.rng.random(g.shape[axis]) < 0.7
    kept[g.rng.integers(len(kept))] = True
    g.apply("Compress", g.operand(kept), axis=axis)


def scatter_elements(g, axis):
    reduction = g.pick("none", "add", "max", "min")
    if reduction == "none":  # Its places must differ.
        places = g.floats(g.shape).argsort(axis).take(range((g.shape[axis] + 1) // 2), axis)
    else:
        places = g.places(g.shape[axis], g.shape_with(axis, g.pick(*SIZES)))
    updates = g.operand(g.floats(places.shape))
    g.apply("ScatterElements", g.operand(places), updates, axis=axis, reduction=reduction)


def scatter_nd(g, axis):
    indexed = g.shape[: axis + 1]
    chosen = g.rng.permutation(np.prod(indexed))[: g.pick(*SIZES)]
    places = np.stack(np.unravel_index(chosen, indexed), -1)
    updates = g.operand(g.floats([len(chosen), *g.shape[axis + 1 :]]))
    g.apply("ScatterND", g.coordinates(places), updates, reduction=g.pick("none", "add", "mul"))


def rearrange(g, axis):
    pads = g.constant([g.pick(0, 1, 2), g.pick(0, 1, 2)])
    g.pick(
        lambda: g.apply("Relu"),
        lambda: g.apply(g.pick("Add", "Mul"), g.operand(g.floats(g.shape_with(axis, 1)))),
        lambda: g.apply("Transpose", perm=g.rng.permutation(4).tolist()),
        lambda: g.apply("Concat", g.operand(g.floats(g.shape_with(axis, 2))), axis=axis),
        lambda: g.apply("Pad", pads, "", g.constant([axis]), mode=g.pick("constant", "edge")),
        lambda: g.apply("Slice", *(g.constant([n]) for n in (-1, -1000, axis, g.pick(-1, -2)))),
        lambda: g.apply("CumSum", g.constant(axis)),
    )()


def window(g, dilations=(1,)):
    """Attributes of one that fits, and that never lies in the padding alone."""
    sizes = [g.pick(1, 2, 3, 3, 5) for _ in range(2)]
    pads = [g.pick(0, size // 2, size // 2) for size in sizes * 2]
    steps = [g.pick(*dilations) for _ in range(2)]
    for d in range(2):
        if (sizes[d] - 1) * steps[d] >= g.shape[2 + d] + pads[d] + pads[2 + d]:
            pads[d] = pads[2 + d] = sizes[d] * steps[d] // 2
    strides = [g.pick(1, 1, 2) for _ in range(2)]
    return {"kernel_shape": sizes, "pads": pads, "strides": strides, "dilations": steps}


def pool(g):
    op, options = g.pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": g.pick(0, 1)}))
    g.apply(op, **window(g), **options, ceil_mode=g.pick(0, 0, 1))


def conv(g):
    attributes, groups = window(g, (1, 1, 2)), g.pick(1, 1, g.shape[1])
    filters = g.pick(*SIZES) if groups == 1 else groups
    weights = g.floats([filters, g.shape[1] // groups, *attributes["kernel_shape"]])
    g.apply("Conv", g.operand(weights), g.constant(g.floats(filters)), group=groups, **attributes)


def conv_transpose(g):
    size = g.pick(2, 3)
    weights = g.operand(g.floats([g.shape[1], g.pick(*SIZES), size, size]))
    g.apply("ConvTranspose", weights, strides=[g.pick(1, 2), g.pick(1, 2)], pads=[size - 2] * 4)


def matmul(g):
    batch = g.pick([], g.shape[1:2], g.shape[:2])
    g.apply("MatMul", g.operand(g.floats([*batch, g.shape[3], g.pick(*SIZES)])))


def gram(g):
    g.apply("MatMul", g.node("Transpose", g.x, perm=[0, 1, 3, 2]))


BY_INDEX = [gather, gather_elements, gather_nd, top_k, sort_by_keys, compress, scatter_elements, scatter_nd]
LAYERS = [pool, pool, conv, conv, conv_transpose, matmul, gram]


def random_model(seed):
    g = Chain(seed)
    for _ in range(g.pick(1, 1, 2)):
        for step in [g.pick(*BY_INDEX), *g.pick([], [], [rearrange], [g.pick(*BY_INDEX)])]:
            step(g, g.pick(0, 1, 2, 3))
        g.outputs += g.pick([], [], [], [g.x])
        for _ in range(g.pick(1, 1, 2)):
            g.pick(*LAYERS)(g)
    return g.model([*g.outputs, g.x]), g.feed


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_is_like_onnx_runtime(seed):
    model, feed = random_model(seed)
    print(*map(helper.printable_node, model.graph.node), sep="\n")
    for actual, expected in zip(compiled(model)(feed), onnx_runtime(model)(feed), strict=True):
        assert_close(actual, expected, rtol=0, atol=2e-5 * max(np.abs(expected).max(), 1))
