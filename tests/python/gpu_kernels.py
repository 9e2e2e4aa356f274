"""A graph for each kind of kernel that the GPU planner makes, at sizes that its tiles do not divide.

Run as a program, it checks the named ones on OpenCL.
"""

import sys
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import tenfold
from formula_runs import assert_same, inputs_like, whole
from gpus import GPU
from tenfold import ops, te

rng = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return rng.standard_normal(shape).astype(dtype)


def weights(*shape):
    return ops.asarray(normal(*shape) / np.sqrt(np.prod(shape[1:]), dtype="float32"))


def has_guarded_barrier(loops):
    around = {}
    for line in loops.splitlines():
        depth, word = len(line) - len(line.lstrip()), line.strip().partition(" ")[0]
        around = {outer: first for outer, first in around.items() if outer < depth} | {depth: word}
        if word in ("barrier", "allreduce") and {"if", "else:"} & set(around.values()):
            return True
    return False


@dataclass
class Kernel:
    build: object
    arrays: list
    launches: int
    words: str = ""
    """What its loops must show."""
    tolerance: float = 1e-4

    @property
    def is_quick_to_simulate(self):
        return sum(array.size for array in self.arrays) < 20_000

    def graph(self, symbolic=False):
        inputs = inputs_like(self.arrays, symbolic)
        return tenfold.Graph(inputs, self.build(*inputs))

    def check(self, symbolic=False, target=GPU):
        graph = self.graph(symbolic)
        expected = tenfold.compile(graph)(*self.arrays)
        assert_same(tenfold.compile(graph, target=target)(*self.arrays), expected, self.tolerance)


def convolutions(x):
    x = ops.relu(ops.conv(x, weights(24, 3, 3, 3), weights(24), strides=[2, 2], pads=[1] * 4))
    x = ops.relu(ops.conv(x, weights(24, 1, 3, 3), pads=[1] * 4, groups=24))
    return x + ops.conv(x, weights(24, 24, 3, 3), pads=[1, 0, 1, 2])


def attention(q, k, v):
    return (ops.softmax(q @ k.transpose(0, 2, 1) / 4) @ v).transpose(1, 0, 2).reshape(q.shape[1], -1)


def half_product(
    turned=(False, False), unit="mma", rows=32, depth=320, buffers=4, dtype="float16", panel=64, cached=True
):
    """A graph of a 128 x depth by depth x 256 product, each factor `turned` or not, with a hand schedule."""
    shapes = (128, depth), (depth, 256)
    a, b = (
        te.placeholder(s[:: 1 - 2 * t], dtype, name) for s, t, name in zip(shapes, turned, "ab", strict=True)
    )
    k = te.reduce_axis(depth)

    def term(i, j):
        left, right = a[k, i] if turned[0] else a[i, k], b[j, k] if turned[1] else b[k, j]
        return te.sum(left.astype("float32") * right.astype("float32"), axis=k)

    graph = tenfold.Graph([a, b], [product := te.compute((128, 256), term)])
    s = te.Schedule(graph)
    tiles, c = [s.cache_read(x, product) for x in (a, b) if cached], s[product]
    (down, row), (across, column), (step, inner) = map(c.split, (*c.axes, k), (rows, 128, 64))
    c.reorder(down, across, step, row, column, inner).bind(down, "block.y").bind(across, "block.x")
    c.pipeline(step, buffers).tensorize(unit, row, column, inner)
    for tile, shape, is_turned in zip(tiles, [(rows, 64), (64, 128)], turned, strict=False):
        (first, line), (second, place) = map(tile.split, tile.axes, shape[:: 1 - 2 * is_turned])
        vectors, lane = tile.reorder(first, second, line, place).split(tile.fuse(line, place), 8)
        rounds, thread = tile.split(vectors, 32)
        tile.unroll(rounds).bind(thread, "thread.x").vectorize(lane).compute_at(c, step)
    if tiles and not turned[1]:
        tiles[1].layout([1, 0], panels={1: panel})
    return graph, s


def check_half_product(turned, buffers, target="cuda", device=0):
    graph, s = half_product(turned, buffers=buffers)
    a, b = whole(128, 320, dtype="float16"), whole(320, 256, dtype="float16")
    given = (x.T.copy() if is_turned else x for x, is_turned in zip((a, b), turned, strict=True))
    assert_same(
        tenfold.compile(graph, schedule=s, target=target, device=device)(*given), a.astype("float32") @ b
    )


HAND_PRODUCTS = [((False, False), 4), ((True, False), 1), ((False, True), 3), ((True, True), 2)]


def ragged_sums(x, lengths):
    def row(i):
        k = te.reduce_axis(te.minimum(lengths[i], x.shape[1]))
        return te.sum(x[i, k], axis=k)

    return te.compute(x.shape[0], row)


def scatter(mode, rows, count, width):
    arrays = [normal(rows, width), rng.integers(-rows, rows, (count, 1)), normal(count, width)]
    return (lambda *inputs: ops.scatter_nd(*inputs, mode=mode)), arrays


def on_tensor_cores(build, *shapes, dtype="float16", launches=1, words="mma"):
    """Whole numbers keep the sums exact, so that they are rounded alike everywhere."""
    return Kernel(build, [whole(*shape, dtype=dtype) for shape in shapes], launches, words, 0)


def half_convolution(x):
    return ops.relu(ops.conv(x, whole(24, 16, 3, 3, dtype="float16"), pads=[1, 0, 1, 2]))


TILED = "shared barrier fma"
KERNELS = {
    "pointwise": Kernel(lambda x, b: ops.tanh(x + b), [normal(301, 451), normal(451)], 1, "vectorized"),
    "half": Kernel(lambda x: x * x, [normal(140_001, dtype="float16")], 1, "vectorized", 0),
    "transpose": Kernel(lambda x: x.transpose(0, 2, 1) + 1, [normal(2, 37, 70)], 1, "shared barrier", 0),
    "row_sums": Kernel(lambda x: x.sum(1), [normal(13, 333)], 1, "allreduce"),
    "column_sums": Kernel(lambda x: x.sum(0), [normal(201, 45)], 1, "allreduce"),
    "long_sum": Kernel(lambda x: x.mean(), [normal(300, 301)], 2, "partial allreduce"),
    "long_columns": Kernel(lambda x: x.max(0), [normal(9001, 5)], 2, "partial allreduce", 0),
    "argmax": Kernel(lambda x: ops.argmax(x, axis=1), [normal(7, 1001).round()], 1, "allreduce", 0),
    "ragged": Kernel(ragged_sums, [normal(9, 50), rng.integers(-3, 60, 9)], 1),
    "softmax": Kernel(lambda x: ops.softmax(x), [normal(3, 7, 131)], 1, "shared allreduce"),
    "long_softmax": Kernel(lambda x: ops.log_softmax(x), [normal(1, 9000)], 1, "shared allreduce"),
    "layer_norm": Kernel(
        lambda x, y, s: ops.layer_norm(x + y, s, s),
        [normal(11, 384), normal(11, 384), normal(384)],
        1,
        "shared",
    ),
    "variance": Kernel(
        lambda x: ((x - x.mean(keepdims=True)) ** 2).sum(keepdims=True), [normal(5, 1, 70)], 1
    ),
    "matmul": Kernel(lambda a, b: ops.relu(a @ b + 1), [normal(70, 37), normal(37, 45)], 1, TILED),
    "large_matmul": Kernel(lambda a, b: a @ b, [normal(1501, 70), normal(70, 1404)], 1, "float32[64] copy"),
    "deep_matmul": Kernel(lambda a: a @ weights(20, 1500).T + 1, [normal(17, 1500)], 2, TILED),
    "double_matmul": Kernel(
        lambda a, b: a.T @ b.T,
        [normal(40, 36, dtype="float64"), normal(20, 40, dtype="float64")],
        1,
        TILED,
        1e-12,
    ),
    "half_matmul": on_tensor_cores(lambda a, b: a @ b, (70, 200), (200, 40), words="mma copy"),
    "odd_half_matmul": on_tensor_cores(lambda a, b: a @ b.T + 1, (33, 131), (45, 131)),
    "bfloat16_matmul": on_tensor_cores(lambda a, b: a.T @ b, (136, 24), (136, 44), dtype=ml_dtypes.bfloat16),
    "large_half_matmul": on_tensor_cores(lambda a, b: a @ b, (1030, 136), (136, 1000), words="mma copy"),
    "half_convolution": on_tensor_cores(half_convolution, (2, 16, 9, 11)),
    "one_row": Kernel(lambda a: ops.relu(a @ weights(300, 50)), [normal(1, 300)], 1, "allreduce"),
    "attention": Kernel(attention, [normal(3, 21, 16), normal(3, 21, 16), normal(3, 21, 16)], 3, TILED),
    "convolutions": Kernel(convolutions, [normal(2, 3, 17, 13)], 3, TILED),
    "cumsum": Kernel(lambda x: ops.cumsum(x, 1, exclusive=True, reverse=True), [normal(2, 1100)], 6),
    "sort": Kernel(lambda x: ops.argsort(x, axis=1), [normal(70, 30)], 4, "", 0),
    "short_scatter": Kernel(*scatter("add", 3, 9, 40), 3, "", 0),
    "scatter": Kernel(*scatter("update", 37, 100, 5), 6, "", 0),
    "long_scatter": Kernel(*scatter("add", 70, 4200, 3), 12, "", 0),
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        KERNELS[name].check()
