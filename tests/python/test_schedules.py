"""Every primitive of a hand schedule, on symbolic extents and factors that don't divide."""

import numpy as np
import pytest

import tenfold
from formula_runs import assert_same, whole
from tenfold import InvalidModel, ops, te

pytestmark = pytest.mark.usefixtures("target")

n, m, depth = te.dim("n"), te.dim("m"), te.dim("depth")


def split_in_three(s, y):
    outer, inner = s[y].split(s[y].reduce_axes[0], 12)
    s[y].unroll(s[y].split(inner, 5)[1]).accumulate_in_blocks(outer)


def reduce_outermost(s, y):
    s[y].reorder(s[y].reduce_axes[0], s[y].axes[0])


def vector_lanes(s, y):
    s[y].vectorize(s[y].split(s[y].reduce_axes[0], 8)[1])


def vector_rows(s, y):
    outer, inner = s[y].split(s[y].axes[0], 4)
    s[y].reorder(s[y].reduce_axes[0], inner).vectorize(inner).parallel(outer)


def factor_inner(s, y):
    partial = s.rfactor(y, s[y].split(s[y].reduce_axes[0], 16)[1])
    partial.reorder(partial.axes[1], partial.reduce_axes[0], partial.axes[0]).vectorize(partial.axes[0])


def factor_on_threads(s, y):
    partial = s.rfactor(y, s[y].split(s[y].reduce_axes[0], 100)[0])
    partial.parallel(partial.axes[0])


def factor_whole_axis(s, y):
    s.rfactor(y, s[y].reduce_axes[0])


def factor_nested(s, y):
    first = s.rfactor(y, s[y].split(s[y].reduce_axes[0], 50)[0])
    second = s.rfactor(first, first.split(first.reduce_axes[0], 8)[1])
    second.parallel(second.axes[1]).vectorize(second.axes[0])
    s.rfactor(y, s[y].split(s[y].reduce_axes[0], 3)[1])


def split_by_a_dimension(s, y):
    s.rfactor(y, s[y].split(s[y].reduce_axes[0], m // 4)[0])


def write_through_cache(s, y):
    local = s.cache_write(y)
    local.compute_at(y, s[y].split(s[y].axes[0], 2)[0])


def with_a_variant(s, y):
    long = s[y].specialize(m > 100)
    long.vectorize(long.split(s[y].reduce_axes[0], 16)[1])


REDUCTION_SCHEDULES = [
    split_in_three,
    reduce_outermost,
    vector_lanes,
    vector_rows,
    factor_inner,
    factor_on_threads,
    factor_whole_axis,
    factor_nested,
    split_by_a_dimension,
    write_through_cache,
    with_a_variant,
]


def first_greatest(a, b):
    wins = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return te.select(wins, a[0], b[0]), te.select(wins, a[1], b[1])


@pytest.mark.parametrize("arrange", REDUCTION_SCHEDULES)
def test_init_counts_once_under_every_schedule(arrange):
    check_reductions(arrange)


def check_reductions(arrange, **options):
    x, bias, k = te.placeholder((n, m), name="x"), te.placeholder(n, name="bias"), te.reduce_axis(m)
    y = te.compute(n, lambda i: te.sum(x[i, k], axis=k, where=x[i, k] > -5, init=bias[i] + 1000))
    best = te.reducer(first_greatest, lambda value, place: (te.lowest(value), te.highest(place)))
    pair = te.compute(n, lambda i: best((x[i, k], k), axis=k, init=(bias[i], -1)))
    graph = tenfold.Graph([x, bias], [y, *pair])
    s = te.Schedule(graph)
    arrange(s, y)
    arrange(s, pair)
    model = tenfold.compile(graph, schedule=s, **options)
    for shape in [(7, 333), (1, 1), (5, 0), (0, 9), (4, 16)]:
        a, b = whole(*shape), whole(shape[0])
        with_start = np.c_[b, a]
        assert_same(
            model(a, b), [a.sum(1, where=a > -5) + b + 1000, with_start.max(1), with_start.argmax(1) - 1]
        )


class Layer:
    """relu(2a @ b + bias), in three stages."""

    def __init__(self):
        self.a, self.b = te.placeholder((n, depth), name="a"), te.placeholder((depth, m), name="b")
        bias, self.k = te.placeholder(m, name="bias"), te.reduce_axis(depth)
        self.twice = te.compute((n, depth), lambda i, j: self.a[i, j] * 2, name="twice")
        self.c = te.compute(
            (n, m),
            lambda i, j: te.sum(self.twice[i, self.k] * self.b[self.k, j], self.k, init=bias[j]),
            name="c",
        )
        self.out = te.compute((n, m), lambda i, j: te.maximum(self.c[i, j], 0), name="out")
        self.graph = tenfold.Graph([self.a, self.b, bias], [self.out])
        self.s = te.Schedule(self.graph)
        self.i, self.j = self.s[self.c].axes

    def tile(self):
        stage = self.s[self.c]
        (self.rows, row), (self.panel, column) = stage.split(self.i, 3), stage.split(self.j, 8)
        stage.reorder(self.panel, self.rows, self.k, row, column).unroll(row).vectorize(column)
        return stage.parallel(self.panel)

    def check(self, **options):
        model = tenfold.compile(self.graph, schedule=self.s, **options)
        for rows, inner, columns in [(7, 5, 19), (1, 5, 1), (6, 5, 16), (0, 5, 3)]:
            a, b, bias = whole(rows, inner), whole(inner, columns), whole(columns)
            assert_same(model(a, b, bias), np.maximum(2 * a @ b + bias, 0))
        return [step.name for step in model.profile({"a": a, "b": b, "bias": bias})]

    def loops(self):
        return tenfold.emit(self.graph, "loops", schedule=self.s)


def test_a_whole_matmul_schedule_is_one_kernel():
    layer = Layer()
    layer.s[layer.twice].inline()
    packed = layer.s.cache_read(layer.b, layer.c).layout([1, 0], panels={1: 8})
    stage = layer.tile().prefetch(layer.a, layer.rows)
    packed.compute_at(stage, layer.panel)
    layer.s[layer.out].epilogue(stage)
    assert len(layer.check()) == 1
    assert all(word in layer.loops() for word in ("task", "vectorized", "unrolled", "prefetch"))
    layer.check(dims={"depth": 5})


def test_fuse_and_compute_at():
    layer = Layer()
    out = layer.s[layer.out]
    outer, inner = out.split(out.fuse(*out.axes), 10)
    out.parallel(outer).vectorize(inner)
    layer.s[layer.c].compute_at(out, outer)
    layer.s[layer.twice].compute_at(layer.c, layer.i)
    assert len(layer.check()) == 1


@pytest.mark.parametrize(
    "layout", [{"order": [1, 0]}, {"order": [0, 1], "panels": {0: 4, 1: 3}, "padding": 1}]
)
def test_layouts(layout):
    layer = Layer()
    plain = layer.loops()
    layer.s[layer.twice].layout(**layout)
    layer.s[layer.c].layout(**layout)
    layer.check()
    assert layer.loops() != plain


def test_specialize():
    layer = Layer()
    one_row = layer.s[layer.c].specialize(n == 1)
    one_row.vectorize(one_row.split(layer.j, 32)[1])
    layer.tile()
    layer.check()
    layer.check(dims={"depth": 5})
    assert "n == 1" in layer.loops()


def test_library_nodes_around_a_scheduled_stage_stay_automatic():
    x, k = te.placeholder((n, m), name="x"), te.reduce_axis(m)
    shifted = x - ops.max(x, axis=1, keepdims=True)
    y = te.compute(n, lambda i: te.sum(shifted[i, k], axis=k), name="y")
    graph = tenfold.Graph([x], [ops.abs(y), ops.argmax(x, axis=1)])
    s = te.Schedule(graph)
    factor_inner(s, y)
    a = whole(5, 41)
    total = (a - a.max(1, keepdims=True)).sum(1)
    assert_same(tenfold.compile(graph, schedule=s, outputs=["y"])(a), [abs(total), a.argmax(1), total])
    with pytest.raises(InvalidModel, match="is a library node"):
        s[shifted]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t, c: c.parallel(t.k), "it is a reduction axis; rfactor it first, or choose 'i', 'j'"),
        (lambda t, c: c.vectorize(t.j), "is not a constant .* split it"),
        (lambda t, c: c.unroll(t.k), "is not a constant .* split it"),
        (lambda t, c: c.split(t.i, 0), "use a positive integer"),
        (lambda t, c: c.split(t.i, 2.5), "must be an integer"),
        (lambda t, c: (c.split(t.i, 2), c.split(t.i, 2)), "was split or fused; the loops are 'i.o', 'i.i'"),
        (lambda t, c: c.fuse(t.j, t.i), "reorder them"),
        (lambda t, c: c.fuse(t.j, t.k), "one is a reduction axis"),
        (lambda t, c: c.reorder(t.i, t.i), "named twice"),
        (lambda t, c: c.inline(), "it is a reduction; compute it at"),
        (lambda t, c: t.s.rfactor(c, t.i), "not a reduction axis"),
        (lambda t, c: t.s[t.out].inline(), "is an output"),
        (lambda t, c: t.s[t.out].compute_at(c, t.i), "use cache_write"),
        (lambda t, c: t.s[t.out].layout([1, 0]), "use cache_write"),
        (lambda t, c: c.layout([0]), "each part of axis 1"),
        (lambda t, c: c.epilogue(t.twice), "an epilogue cannot reduce"),
        (lambda t, c: c.specialize(t.i == 0), "use a condition on dimensions"),
        (lambda t, c: c.prefetch(t.a, t.i), "does not read it"),
        (lambda t, c: t.s.cache_read(t.a, c), "does not read it"),
        (lambda t, c: t.s[t.a], "it is an input"),
        (lambda t, c: (t.s[t.twice].inline(), t.s[t.twice]), "was inlined"),
        (lambda t, c: (v := c.specialize(n == 1), t.s.rfactor(c, t.k), v.loops), "specialize after them"),
        (
            lambda t, c: (t.s[t.twice].compute_at(t.out, t.s[t.out].axes[0]), t.check()),
            "from outside that loop",
        ),
        (lambda t, c: tenfold.compile(Layer().graph, schedule=t.s), "made for another graph"),
    ],
)
def test_an_illegal_schedule_is_refused_with_what_would_work(mistake, message):
    layer = Layer()
    with pytest.raises(InvalidModel, match=message):
        mistake(layer, layer.s[layer.c])
