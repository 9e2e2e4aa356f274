"""When random numbers repeat, and when they are new."""

import multiprocessing

import numpy as np
import onnx
import pytest

import tenfold
from gpus import GPU, needs_opencl
from onnx_models import both_engines, compiled, interpreted, parse
from tenfold import ops, te


def all_differ(*arrays):
    """Among so few float64 draws, no two are equal by chance."""
    numbers = np.concatenate([np.ravel(x) for x in arrays])
    return len(np.unique(numbers)) == len(numbers)


def uniform(size, seed=""):
    return f"RandomUniform <shape = [{size}], dtype = 11{seed}> ()"


SEED = ", seed = 1.0"


@both_engines
@pytest.mark.parametrize("size", [2, 100])  # The compiler evaluates small tensors itself where it can.
def test_only_a_seed_repeats(engine, size):
    model = parse(f"""() => (a, b, c, d, e) {{
        a = {uniform(size, SEED)}
        b = {uniform(size, SEED)}
        c = {uniform(size, ", seed = 2.0")}
        d = {uniform(size)}
        e = {uniform(size)}
    }}""")
    run = engine(model)
    first, second, recompiled = run({}), run({}), compiled(model)({})
    np.testing.assert_array_equal(first[0], first[1])
    np.testing.assert_array_equal(first[:3], second[:3])
    np.testing.assert_array_equal(first[:3], recompiled[:3])
    assert all_differ(*first[1:], *second[3:], *recompiled[3:])


@both_engines
@pytest.mark.parametrize(
    "node",
    [
        "RandomNormal <shape = [99]> ()",
        "RandomNormalLike(x)",
        "RandomUniformLike(x)",
        "Bernoulli(x)",
        "Multinomial <sample_size = 99> (x)",
    ],
)
def test_each_operator_draws_anew(engine, node):
    run = engine(parse(f"() => (a, b) {{ a = {node} b = {node} }}", x=np.full((1, 99), 0.5, np.float32)))
    assert len({y.tobytes() for y in run({}) + run({})}) == 4


def repeated(draw):
    """Each gives several runs of the node `draw`."""
    inner = f"Loop (n, yes) <body = b (int64 j, bool c) => (bool d, r) {{ d = Identity(c) r = {draw} }}>"
    return {
        "loop": f"y = {inner}",
        "nested": f"""y = Loop (n, yes) <body = a (int64 i, bool e) => (f, s) {{
            f = Identity(e) s = {inner} }}>""",
        "scan": f"y = Scan (steps) <num_scan_inputs = 1, body = b (step) => (r) {{ r = {draw} }}>",
        "unrolled": f"""none = SequenceEmpty <dtype = 11> ()
            all = Loop (three, yes, none) <body = b (int64 j, bool c, s) => (d, t) {{
                d = Identity(c) r = {draw} t = SequenceInsert(s, r) }}>
            y = ConcatFromSequence <axis = 0> (all)""",
        "map": f"""parts = SequenceConstruct(steps, steps, steps)
            all = SequenceMap (parts) <body = b (part) => (r) {{ r = {draw} }}>
            y = ConcatFromSequence <axis = 0> (all)""",
    }


CONSTANTS = {"yes": np.array(True), "three": np.array(3), "steps": np.zeros(3)}
THRICE = {"n": np.array(3)}


@pytest.mark.parametrize("kind", repeated(""))
@pytest.mark.parametrize("seed", [SEED, ""], ids=["seeded", "unseeded"])
def test_each_iteration_draws_anew(kind, seed):
    model = parse(f"(int64 n) => (y) {{ {repeated(uniform(4, seed))[kind]} }}", **CONSTANTS)
    run = compiled(model)
    calls = [*run(THRICE), *run(THRICE), *interpreted(model)(THRICE)]
    assert calls[0].size >= 12
    assert all_differ(calls[0]) if seed else all_differ(*calls)
    assert all(np.array_equal(calls[0], y) for y in calls) == bool(seed)


@needs_opencl
@pytest.mark.parametrize("seed", [SEED, ""], ids=["seeded", "unseeded"])
def test_a_gpu_draws_as_a_cpu_does(seed):
    model = parse(f"(int64 n) => (y) {{ {repeated(uniform(4, seed))['nested']} }}", **CONSTANTS)
    run = tenfold.compile(model, target=GPU)
    calls = [run(3), run(3), *compiled(model)(THRICE)]
    assert all_differ(calls[0]) if seed else all_differ(*calls)
    assert all(np.array_equal(calls[0], y) for y in calls) == bool(seed)


@both_engines
def test_a_loop_sees_what_was_drawn_before_it(engine):
    graph = f"(int64 n) => (x, y) {{ x = {uniform(4)} {repeated('Identity(x)')['loop']} }}"
    x, y = engine(parse(graph, **CONSTANTS))(THRICE)
    np.testing.assert_array_equal(y, [x] * 3)


def test_a_draw_decides_a_branch_as_its_readers_see_it():
    graph = f"""() => (x, y) {{
        x = {uniform(1)}
        low = Less(x, half)
        y = If (low) <then_branch = a () => (r) {{ r = Neg(x) }}, else_branch = b () => (r) {{ r = Abs(x) }}>
    }}"""
    run = compiled(parse(graph, half=np.array(0.5)))
    x, y = np.transpose([np.ravel(run({})) for _ in range(100)])
    np.testing.assert_array_equal(y, np.where(x < 0.5, -x, x))
    assert 0 < (y < 0).sum() < 100


def test_a_users_operator_that_draws_is_not_merged():
    @tenfold.custom_op("Noisy", domain="tests.random")
    def noisy(x):
        return x + ops.random_normal(x.shape, dtype="float64")

    x = te.placeholder((te.dim("n"),), "float64", name="x")
    model = parse("(double[n] x) => (a, b) { a = tests.random.Noisy(x) b = tests.random.Noisy(x) }")
    model.opset_import.append(onnx.helper.make_opsetid("tests.random", 1))
    graph = tenfold.Graph([x], [noisy(x), noisy(x)])
    for source in [model, graph, tenfold.Graph.from_json(graph.expand("host").to_json())]:
        run = tenfold.compile(source)
        assert all_differ(*run(np.zeros(5)), *run(np.zeros(5)))


def test_threads_do_not_change_seeded_numbers():
    graph = tenfold.Graph([], [ops.random_normal(100_000, 7)])
    np.testing.assert_array_equal(*(tenfold.compile(graph, threads=count)() for count in (1, 3)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_children_of_a_fork_repeat_nothing():
    model = tenfold.compile(tenfold.Graph([], [ops.random_uniform(4, dtype="float64")]))
    forking = multiprocessing.get_context("fork")
    before, results = model(), forking.Queue()
    children = [forking.Process(target=lambda: results.put(model())) for _ in range(2)]
    for child in children:
        child.start()
    assert all_differ(before, model(), *(results.get() for _ in children))
    for child in children:
        child.join()
