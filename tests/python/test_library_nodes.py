"""Custom operators, and what graphs and nodes tell about themselves."""

import json
import subprocess
import sys

import numpy as np
import onnx.parser
import pytest

import tenfold
from formula_runs import assert_same, compiled, floats, run, whole
from tenfold import Graph, InvalidInput, InvalidModel, Unsupported, ops, te

n, m = te.dim("n"), te.dim("m")


@tenfold.custom_op("Swish", domain="acme")
def swish(x, *, beta=1.0):
    return x * ops.sigmoid(beta * x)


def numpy_swish(x, beta=1.0):
    return x / (1 + np.exp(-beta * x))


def ops_of(graph):
    return [node.op for node in graph.nodes if node.op not in ("placeholder", "constant")]


def test_a_custom_operator_is_one_node_and_fuses():
    a, b = floats(5, 7), floats(7, 9)
    model = compiled(lambda a, b: swish(a @ b, beta=2.0) + 1, a, b)
    assert_same(model(a, b), numpy_swish(a @ b, 2) + 1, 1e-5)
    fused = [step for step in model.profile({"x0": a, "x1": b}) if "matmul" in step.name and step.flops]
    assert [step.flops > 2 * 5 * 7 * 9 + 5 * 9 for step in fused] == [True]
    node = swish(te.placeholder((n, 3))).node
    assert (node.op, node.attrs, node.fusion_class) == ("acme::Swish", {"beta": 1.0}, "elementwise")


def test_it_serves_its_onnx_domain():
    def model(node):
        header = '<ir_version: 8, opset_import: ["": 17, "acme": 1]>'
        return onnx.parser.parse_model(f"{header} g (float[n] x) => (float[n] y) {{ [act] y = {node} }}")

    x = floats(5)
    assert_same(tenfold.compile(model("acme.Swish <beta = 0.5> (x)"))(x), numpy_swish(x, 0.5), 1e-6)
    assert_same(tenfold.compile(model("acme.Swish (x)"))(x), numpy_swish(x), 1e-6)
    with pytest.raises(InvalidModel, match=r"node 'act'.*unexpected keyword argument 'gamma'"):
        tenfold.compile(model("acme.Swish <gamma = 0.5> (x)"))
    with pytest.raises(Unsupported, match="acme::Other"):
        tenfold.compile(model("acme.Other (x)"))


def test_priorities_targets_declining_and_choice_by_name():
    """Each expansion gives another number, to show which one ran."""

    @tenfold.custom_op
    def which(x, *, accept=()):
        return x + 0

    @which.expansion(target="gpu", priority=100)
    def on_gpu(x, *, accept):
        return x + 1

    @which.expansion(target="cpu", priority=5)
    def low(x, *, accept):
        return x + 2 if 2 in accept else None

    @which.expansion(priority=10, name="high")
    def _(x, *, accept):
        te.require(x.shape[0] == 1, "left behind by an expansion that declined")
        return x + 3 if 3 in accept else None

    @which.expansion(target="x86-64-v2", priority=20)
    def on_one_cpu(x, *, accept):
        return x + 4

    def build(x):
        return [which(x, accept=accept) for accept in [(), (2,)]]

    zeros = np.zeros(2, "f")
    assert_same(run(build, zeros, symbolic=True), [zeros, zeros + 2])
    assert_same(run(build, zeros, symbolic=True, expansions={"which": "on_gpu"}), [zeros + 1] * 2)
    assert_same(run(build, zeros, symbolic=True, expansions={"which": "default"}), [zeros] * 2)
    assert run(lambda x: which(x, accept=[2, 3]), zeros[:1]) == 3
    x = te.placeholder(2, name="x")
    assert tenfold.interpret(Graph([x], which(x)).expand("x86-64-v2"), {"x": zeros})["output0"][0] == 4
    with pytest.raises(InvalidModel, match="it has default, on_gpu, low, high, on_one_cpu"):
        run(build, zeros, expansions={"which": "other"})


def test_recursion_and_cycles():
    @tenfold.custom_op
    def repeated(x, *, times):
        return x if times == 0 else repeated(2 * x, times=times - 1)

    x = floats(3)
    assert_same(run(lambda x: repeated(x, times=5), x), 32 * x)
    with pytest.raises(InvalidModel, match="does not end after 64 levels: repeated -> repeated"):
        repeated(x, times=-1)

    ping, pong = (tenfold.custom_op(name)(lambda x: -x) for name in ("ping", "pong"))
    ping.expansion(name="by_pong")(lambda x: pong(x))
    pong.expansion(name="by_ping")(lambda x: ping(x))
    with pytest.raises(InvalidModel, match="pong -> ping -> pong"):
        run(ping, x)


def test_several_inputs_and_results_with_every_kind_of_attribute():
    seen = []

    @tenfold.custom_op
    def mixed(x, bias=None, *more, flag, count, scale, text, kind, ints, reals, size, sizes, nothing=None):
        seen.append([flag, count, scale, text, kind, ints, reals, str(size), str(sizes), nothing])
        total = sum(more, x if bias is None else x + bias)
        return total.astype(kind), ops.full(sizes, scale)

    x = te.placeholder(n, name="x")
    plain = {"flag": True, "count": 3, "scale": 0.5, "text": 'a"{}', "kind": np.int32, "ints": [1, 2]}
    results = mixed(x, None, x, x, **plain, reals=[0.5, 1], size=n + 1, sizes=(n, 2))
    graph = Graph.from_json(Graph([x], results).to_json())
    a = whole(4)
    assert_same(tenfold.compile(graph)(a), [(3 * a).astype("int32"), np.full((4, 2), 0.5, "f")])
    assert seen[0] == [True, 3, 0.5, 'a"{}', np.dtype("int32"), (1, 2), (0.5, 1.0), "n + 1", "(n, 2)", None]
    assert all(again == seen[0] for again in seen[1:]) and len(seen) > 2
    assert results[0].node.inputs[1] is None


def test_a_schedule_goes_wherever_the_operator_is_used():
    kept = []

    @tenfold.custom_op
    def row_sums(x):
        k = te.reduce_axis(x.shape[1])
        return te.compute(x.shape[0], lambda i: te.sum(x[i, k], axis=k, init=1))

    @row_sums.schedule(target="cpu")
    def lanes(s, out):
        partial = s.rfactor(out, s[out].split(s[out].reduce_axes[0], 7)[1])
        partial.vectorize(partial.axes[0])
        kept.append(partial)

    @row_sums.schedule(target="gpu")
    def never(s, out):
        raise AssertionError

    x, a = te.placeholder((n, m)), whole(5, 30)
    graph = Graph([x], [row_sums(2 * x) + 1, row_sums(x.T)])
    assert tenfold.emit(graph, "schedule").count("< 7") >= 2
    assert_same(tenfold.compile(graph)(a), [2 * a.sum(1) + 2, a.sum(0) + 1])
    with pytest.raises(InvalidModel, match="only within the function that got it"):
        kept[0].inline()


def test_requirements_and_reads_within_a_custom_operator():
    @tenfold.custom_op
    def pairs(x, y):
        te.require(x.shape[0] % 2 == 0, "{} is odd", x.shape[0])
        return te.compute(x.shape[0] // 2, lambda i: x[2 * i] + y[i])

    model = compiled(pairs, floats(4), floats(2), symbolic=True)
    with pytest.raises(InvalidInput, match="5 is odd"):
        model(floats(5), floats(2))
    with pytest.raises(InvalidInput, match="out of bounds"):
        model(floats(6), floats(2))
    with pytest.raises(InvalidModel, match=r"test_library_nodes.py:\d+: 3 is odd"):
        pairs(floats(3), floats(3))


def test_mistakes_in_custom_operators():
    x, other = te.placeholder(3), te.placeholder(3, name="other")
    with pytest.raises(InvalidModel, match="already has an operator 'add'"):
        tenfold.custom_op("add")(lambda x: x)
    with pytest.raises(InvalidModel, match="uses 'other', which is not among its inputs"):
        tenfold.custom_op("captures")(lambda x: x + other)(x)
    with pytest.raises(InvalidModel, match="gave no result"):
        tenfold.custom_op("silent")(lambda x: None)(x)
    with pytest.raises(InvalidModel, match="the attribute 'beta' must be"):
        swish(x, beta=x)

    changes = tenfold.custom_op("changes")(lambda x: -x)
    changes.expansion(name="shorter")(lambda x: x[1:])
    with pytest.raises(InvalidModel, match=r"'shorter' of 'changes' gives float32\[2\], not float32\[3\]"):
        tenfold.compile(Graph([x], changes(x)))
    changes.expansion(name="raises")(lambda x: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tenfold.compile(Graph([x], changes(x)))


def test_the_interpreter_exits_cleanly_with_custom_operators_alive():
    program = """
import numpy as np, tenfold
x = tenfold.te.placeholder(3)
def define(weight):
    op = tenfold.custom_op("scaled")(lambda x: x * weight)
    op.schedule()(lambda s, out: None)
    return op
graph = tenfold.Graph([x], define(tenfold.ops.ones(3))(x))
define(2)
print(tenfold.compile(graph)(np.ones(3, "f")))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[1. 1. 1.]\n", "")


# Graphs and nodes.


@pytest.fixture
def graph():
    x, w = te.placeholder((n, m), name="x"), te.placeholder((m, 8), name="w")
    return Graph([x, w], {"y": swish(x @ w), "best": ops.argmax(x, axis=1)})


def test_what_nodes_derive_from_their_formulas():
    x, row, ids = te.placeholder((n, m)), te.placeholder(m), te.placeholder((5, 1), "int64")
    product, update = x @ ops.ones((m, 8)), ops.scatter_nd(x, ids, ops.ones((5, m)))
    tensors = [-x, x + row, x.T, x.sum(0), product, update]
    classes = ["elementwise", "broadcast", "injective", "reduction", "contraction", "opaque"]
    assert [tensor.node.fusion_class for tensor in tensors] == classes
    assert Graph([x, row], tensors[:4]).fusion_class == "reduction"
    assert (product.shape, product.dtype) == ((n, 8), "float32")
    assert product.node.flops == 16 * n * m
    assert product.node.bytes == 4 * (n * m + 8 * m + 8 * n)
    assert [t.same_as(x) for t in update.node.writes] == [True] and len(update.node.reads) == 3

    like = tenfold.custom_op("like")(lambda x, y: ops.broadcast_to(y, x.shape))(x, row).node
    assert [t.same_as(row) for t in like.reads] == [True] and like.writes == []
    with pytest.raises(InvalidModel, match=r"cannot multiply \[n, 3\] by \[4, 5\]: 3 and 4 differ"):
        te.placeholder((n, 3)) @ te.placeholder((4, 5))


def test_symbols_and_costs(graph):
    product = Graph(graph.inputs, graph.outputs[0].node.inputs)
    assert (graph.symbols, graph.substitute(n=2).symbols) == (["n", "m"], ["m"])
    assert product.flops(n=2) == 32 * m
    assert (product.flops(n=2, m=3), product.bytes(n=2, m=3)) == (96, 4 * (6 + 24 + 16))
    assert type(graph.flops(n=2, m=3)) is int
    with pytest.raises(InvalidModel, match="no dimension is named 'k'"):
        graph.flops(k=1)


def test_one_node_can_be_expanded_alone(graph):
    assert ops_of(graph) == ["matmul", "acme::Swish", "argmax"]
    once = graph.expand("host", node=graph.outputs[0].node)
    assert ops_of(once) == ["matmul", "multiply", "sigmoid", "multiply", "argmax"]
    assert set(ops_of(graph.expand())) == {"compute"}
    with pytest.raises(InvalidModel, match="not in the graph"):
        graph.expand(node=swish(graph.inputs[0]).node)


def test_json_round_trips_before_and_after_expansion(graph):
    x, w = floats(3, 4), floats(4, 8)
    for form in (graph, graph.expand()):
        text = form.to_json()
        again = Graph.from_json(text)
        assert again.to_json() == text and "version" in json.loads(text)
        assert [node.source for node in again.nodes] == [node.source for node in form.nodes]
        assert all(__file__ in node.source for node in again.nodes)
        results = tenfold.compile(again).run({"x": x, "w": w})
        assert_same((results["y"], results["best"]), [numpy_swish(x @ w), x.argmax(1)], 1e-5)
    with pytest.raises(Unsupported, match="define it before"):
        Graph.from_json(graph.to_json().replace("acme::Swish", "acme::Gone"))


def test_the_float_type_can_change(graph):
    x, w = floats(3, 4, dtype="float64"), floats(4, 8, dtype="float64")
    assert_same(tenfold.compile(graph.astype("float64"))(x, w)[0], numpy_swish(x @ w), 1e-13)
    x, w = whole(3, 4) / 7, whole(4, 8)
    y = tenfold.compile(graph.astype("float16", nodes=[graph.outputs[0].node]))(x, w)[0]
    assert_same(y, y.astype("float16").astype("float32"))
    assert_same(y, numpy_swish(x @ w), 1e-2)


def test_a_notebook_shows_the_picture(graph):
    assert "acme::Swish" in graph.to_dot()
    picture = graph._repr_svg_()
    if picture is None:
        pytest.skip("Graphviz is not installed")
    assert "<svg" in picture and "acme::Swish" in picture


def test_finding_a_wrong_answer():
    off = tenfold.custom_op("off")(lambda x: x + 1)
    off.expansion(name="wrong")(lambda x: x + 2)
    x = te.placeholder(3, name="x")
    graph, feed = Graph([x], -off(te.compute(3, lambda i: 2 * x[i], name="twice"))), {"x": floats(3)}
    assert "off" in tenfold.check(graph, feed)
    assert tenfold.check(graph, feed, expansions={"off": "default"}) is None
    assert_same(tenfold.compile(graph, outputs=["twice"]).run(feed)["twice"], 2 * feed["x"])


def test_a_layer_without_a_bias_takes_one_by_folding():
    x = te.placeholder((3, 2), "float32", name="x")
    weights, values = np.ones((2, 4), "float32"), np.arange(6, dtype="float32").reshape(3, 2)
    model = tenfold.compile(tenfold.Graph([x], [(x @ weights) * 2 + 1]))
    np.testing.assert_array_equal(model(values), values @ weights * 2 + 1)
