"""Hand schedules for a GPU, on symbolic extents that blocks and threads don't divide."""

import re

import pytest

import tenfold
from formula_runs import assert_same, whole
from gpu_kernels import half_product, has_guarded_barrier
from gpus import GPU, needs_opencl
from tenfold import InvalidModel, te
from test_schedules import Layer, check_reductions, m, n


def factor_then_allreduce(s, y):
    s.rfactor(y, s[y].split(s[y].reduce_axes[0], 16)[1])
    s[y].bind(s[y].axes[0], "block.x").bind(s[y].reduce_axes[0], "thread.x")


def factor_into_registers(s, y):
    partial = s.rfactor(y, s[y].split(s[y].reduce_axes[0], 16)[1])
    s[y].bind(s[y].axes[0], "block.x").bind(s[y].reduce_axes[0], "thread.x")
    partial.compute_at(y, s[y].reduce_axes[0])


def rows_of_odd_threads(s, y):
    (block, row), (_, thread) = s[y].split(s[y].axes[0], 3), s[y].split(s[y].reduce_axes[0], 37)
    s[y].bind(block, "block.y").bind(row, "thread.y").bind(thread, "thread.x")


def columns_of_threads(s, y):
    (block, row), (_, thread) = s[y].split(s[y].axes[0], 5), s[y].split(s[y].reduce_axes[0], 12)
    s[y].bind(block, "block.x").bind(row, "thread.x").bind(thread, "thread.z")


def lanes_and_two_dimensions(s, y):
    rest, lane = s[y].split(s[y].reduce_axes[0], 4)
    rest, across = s[y].split(rest, 8)
    rest, down = s[y].split(rest, 3)
    s[y].vectorize(lane).bind(across, "thread.x").bind(down, "thread.y").accumulate_in_blocks(rest)


def several_rows_for_each_thread(s, y):
    (block, row), (step, thread) = s[y].split(s[y].axes[0], 2), s[y].split(s[y].reduce_axes[0], 64)
    s[y].reorder(step, thread, row).unroll(row).bind(block, "block.x").bind(thread, "thread.x")


@pytest.mark.gpu
@needs_opencl
@pytest.mark.parametrize(
    "arrange",
    [
        factor_then_allreduce,
        factor_into_registers,
        rows_of_odd_threads,
        columns_of_threads,
        lanes_and_two_dimensions,
        several_rows_for_each_thread,
    ],
)
def test_an_allreduce_counts_init_once(arrange):
    check_reductions(arrange, target=GPU)


def tiled():
    """Through shared memory, which other threads load than use it, and with a register cache."""
    layer = Layer()
    s, c = layer.s, layer.s[layer.c]
    (rows, row), (columns, column), (step, k) = c.split(layer.i, 6), c.split(layer.j, 5), c.split(layer.k, 4)
    thread_row, own_row = c.split(row, 2)
    c.reorder(rows, columns, step, thread_row, column, k, own_row).unroll(own_row)
    c.bind(rows, "block.y").bind(columns, "block.x").bind(thread_row, "thread.y").bind(column, "thread.x")
    for tile, threads in (s[layer.twice], 7), (s.cache_read(layer.b, layer.c), 20):
        tile.bind(tile.split(tile.fuse(*tile.axes), threads)[1], "thread.x").compute_at(c, step)
    s.cache_read(layer.twice, layer.c).compute_at(c, k)
    s[layer.out].epilogue(c)
    return layer


@pytest.mark.gpu
@needs_opencl
def test_a_product_through_shared_memory_and_registers():
    assert len(tiled().check(target=GPU)) == 1


def test_scope_follows_the_loop_and_no_barrier_is_guarded():
    layer = tiled()
    loops = tenfold.emit(layer.graph, "loops", schedule=layer.s, target="cuda-sm90")
    assert "threads for thread in 20:" in loops
    assert re.search(r"twice: float32\[24\] in shared\n +b.cache: float32\[20\] in shared", loops)
    assert "twice.cache: float32[2] in registers" in loops
    assert loops.count("barrier") == 2
    assert not has_guarded_barrier(loops)


def on_threads(stage, axis, count, place="thread.x"):
    outer, inner = stage.split(axis, count)
    stage.bind(inner, place)
    return outer, inner


def inside(t, c, loop, bind=None):
    twice = t.s[t.twice].compute_at(c, loop)
    if bind:
        on_threads(twice, twice.axes[1], 4, bind)


def too_large(t, c):
    (rows, row), (step, k) = c.split(t.i, 128), c.split(t.k, 128)
    c.reorder(rows, t.j, step, row, k).bind(row, "thread.x")
    inside(t, c, step)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t, c: c.bind(t.i, "warp.x"), "no such place; choose one of block.x, "),
        (lambda t, c: c.bind(t.k, "block.x"), "it is a reduction axis; rfactor it first, or choose 'i', 'j'"),
        (lambda t, c: c.bind(t.i, "thread.x"), "a constant of at most 1024, not n; split it"),
        (lambda t, c: (on_threads(c, t.i, 64), on_threads(c, t.j, 32, "thread.y")), "at most 16, not 32"),
        (lambda t, c: c.bind(t.i, "block.x").bind(t.j, "block.x"), "'i' is bound to that; fuse the two"),
        (lambda t, c: c.bind(t.i, "block.x").split(t.i, 2), "already bound to block.x"),
        (lambda t, c: (on_threads(c, t.i, 33), on_threads(c, t.k, 17, "thread.y")), "powers of two.* 2048"),
        (lambda t, c: inside(t, c, t.i, "block.x"), "within one block; bind its loops to threads"),
        (
            lambda t, c: inside(t, c, on_threads(c, t.i, 8)[1], "thread.x"),
            "which one thread runs alone; choose",
        ),
        (lambda t, c: inside(t, c, on_threads(c, t.i, 8)[0]), "must have a constant bound.*; split"),
        (too_large, "needs 65536 bytes of shared memory, but has 32768"),
    ],
)
def test_an_illegal_schedule_is_refused_with_what_would_work(mistake, message):
    layer = Layer()
    with pytest.raises(InvalidModel, match=message):
        mistake(layer, layer.s[layer.c])
        tenfold.emit(layer.graph, "loops", schedule=layer.s, target="opencl")


def test_a_bound_loop_needs_a_gpu():
    layer = Layer()
    layer.s[layer.c].bind(layer.i, "block.x")
    with pytest.raises(InvalidModel, match="is not a GPU; compile for opencl or cuda"):
        layer.check()


@pytest.mark.gpu
@needs_opencl
def test_variants_are_kernels_of_their_own():
    layer = Layer()
    c = layer.s[layer.c]
    on_threads(c.specialize(n < m), layer.k, 4)
    c.bind(layer.i, "block.x")
    layer.check(target=GPU)


@pytest.mark.gpu
@needs_opencl
def test_a_custom_operator_brings_its_schedule_for_a_gpu():
    @tenfold.custom_op("BoundSquares")
    def squares(x):
        k = te.reduce_axis(x.shape[1])
        return te.compute(x.shape[0], lambda i: te.sum(x[i, k] * x[i, k], axis=k))

    @squares.schedule(target="gpu")
    def by_threads(s, out):
        on_threads(s[out].bind(s[out].axes[0], "block.x"), s[out].reduce_axes[0], 8)

    x = te.placeholder((n, m), name="x")
    graph, a = tenfold.Graph([x], [squares(x + 1) * 2]), whole(3, 21)
    assert "over 8 threads" in tenfold.emit(graph, "loops", target="opencl")
    for target in "host", GPU:
        assert_same(tenfold.compile(graph, target=target)(a), ((a + 1) ** 2).sum(1) * 2)


@pytest.mark.gpu
@needs_opencl
@pytest.mark.parametrize("buffers", [2, 3, 5])
def test_a_pipeline_keeps_the_answer_at_any_depth(buffers):
    x, w = te.placeholder((n, m), name="x"), te.placeholder((m, 20), name="w")
    k = te.reduce_axis(m)
    product = te.compute((n, 20), lambda i, j: te.sum(x[i, k] * w[k, j], axis=k))
    s = te.Schedule(graph := tenfold.Graph([x, w], [product]))
    tiles, c = (s.cache_read(x, product), s.cache_read(w, product)), s[product]
    (rows, row), (columns, column), (step, depth) = (c.split(loop, 8) for loop in (*c.axes, k))
    c.reorder(rows, columns, step, row, column, depth).pipeline(step, buffers)
    c.bind(rows, "block.y").bind(columns, "block.x").bind(row, "thread.y").bind(column, "thread.x")
    for tile in tiles:
        on_threads(tile, tile.axes[0], 8, "thread.y")
        on_threads(tile.compute_at(c, step), tile.axes[1], 8)

    loops = tenfold.emit(graph, "loops", schedule=s, target="cuda-sm90")
    assert loops.count(f"float32[{64 * buffers}] in shared") == 2
    assert f"await copies but {buffers - 2}" in loops
    assert not has_guarded_barrier(loops)
    model = tenfold.compile(graph, schedule=s, target=GPU)
    for length in 0, 1, 8, 17, 32, 41, 100:
        a, b = whole(11, length), whole(length, 20)
        assert_same(model(a, b), a @ b)


def test_a_unit_is_one_statement():
    graph, s = half_product()
    loops = tenfold.emit(graph, "loops", schedule=s, target="cuda-sm90")
    assert re.search(r"mma total\[0\] \+= .* in \[32, 128, 64\]", loops)
    assert "on mma" in str(s)


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({"unit": "wmma"}, "cuda-sm90", "the units are mma"),
        ({}, "cuda-sm75", "has no unit mma; cuda-sm80 has"),
        ({}, "opencl", "has no unit mma; cuda-sm80 has"),
        ({"rows": 8}, "cuda-sm90", "must be a multiple of 16, up to 256"),
        ({"panel": 4}, "cuda-sm90", "cannot read 'b.cache' as it lies"),
        ({"dtype": "float32"}, "cuda-sm90", "two loads of float16, or of bfloat16"),
        ({"depth": 100}, "cuda-sm90", "its tiles must divide its axes"),
        ({"cached": False}, "cuda-sm90", "reads only shared memory"),
    ],
)
def test_a_unit_refuses_what_it_cannot_multiply(options, target, message):
    with pytest.raises(InvalidModel, match=message):
        graph, s = half_product(**options)
        tenfold.emit(graph, "loops", schedule=s, target=target)
