"""If, Loop, Scan, functions and sequences, and sizes that come from data, beside ONNX Runtime."""

import numpy as np
import onnx
import pytest

import tenfold
from onnx_models import assert_close, both_engines, compiled, normal, onnx_runtime, parse

ZERO = "Constant <value = int64[1] {0}> ()"


def integer(value):
    return np.array(value, np.int64)


def expect_like_onnx_runtime(engine, model, *feeds):
    ours, theirs = engine(model), onnx_runtime(model)
    for feed in feeds:
        for actual, expected in zip(ours(feed), theirs(feed), strict=True):
            assert actual.dtype == expected.dtype
            assert_close(actual, expected, atol=1e-5)


def operators(model, **dims):
    return [node.op for node in tenfold.Graph.from_onnx(model, dims=dims).nodes]


SQUEEZE_IF_ONE = f"""
    zero = {ZERO}
    one = Constant <value = int64[1] {{1}}> ()
    rows = Shape <end = 1> (x)
    single = Equal (rows, one)
    either = If (single) <
        then_branch = a () => (t) {{ t = Squeeze (x, zero) }},
        else_branch = b () => (e) {{ e = Identity (x) }}
    >
"""


@both_engines
def test_branches_of_different_sizes(engine):
    model = parse("""(float[n] x, bool c) => (y) {
        picked = If (c) <
            then_branch = a () => (t) { t = Concat <axis = 0> (x, x) },
            else_branch = b () => (e) {
                top = ReduceMax <keepdims = 0> (x)
                low = ReduceMin <keepdims = 0> (x)
                step = Constant <value = float {0.5}> ()
                e = Range (low, top, step)
            }
        >
        size = Shape (picked)
        y = ConstantOfShape (size)
    }""")
    feeds = [{"x": normal(n), "c": np.array(c)} for n in (1, 5) for c in (True, False)]
    expect_like_onnx_runtime(engine, model, *feeds)
    assert tenfold.check(model, feeds[-1]) is None


@both_engines
def test_readers_move_into_branches_that_differ_in_rank(engine):
    model = parse(f"""(float[n, 3] x) => (y, z) {{
        {SQUEEZE_IF_ONE}
        soft = Softmax <axis = 0> (either)
        again = If (single) <
            then_branch = c () => (u) {{ u = Unsqueeze (soft, zero) }},
            else_branch = d () => (v) {{ v = Neg (soft) }}
        >
        y = Add (again, x)
        z = ReduceSum <keepdims = 0> (either)
    }}""")
    expect_like_onnx_runtime(engine, model, {"x": normal(1, 3)}, {"x": normal(4, 3)})
    assert operators(model).count("if") == 1
    assert "if" not in operators(model, n=1)


def test_an_output_must_have_one_rank():
    model = parse(f"(float[n, 3] x) => (either) {{ {SQUEEZE_IF_ONE} }}")
    with pytest.raises(tenfold.Unsupported, match=r"\(If\): the rank of an output"):
        tenfold.compile(model)


@both_engines
def test_a_branch_that_cannot_be_typed_fails_only_when_taken(engine):
    run = engine(
        parse(f"(float[n, 3] x) => (y) {{ {SQUEEZE_IF_ONE} y = Transpose <perm = [1, 0]> (either) }}")
    )
    assert_close(run({"x": normal(2, 3)})[0], normal(2, 3).T)
    with pytest.raises(tenfold.InvalidInput, match=r"\(Transpose\)"):
        run({"x": normal(1, 3)})


@both_engines
@pytest.mark.parametrize("condition", ["Identity (going)", "Less (total, limit)"])
def test_loop_with_outer_values_and_a_growing_state(engine, condition):
    model = parse(
        f"""(float[n, 4] x, int64 count, float limit) => (last, all, totals) {{
        yes = Constant <value = bool {{1}}> ()
        outer = Tanh (x)
        last, all, totals = Loop (count, yes, x, x) <
            body = b (int64 i, bool going, float[?, 4] h, float[?, 4] past) => (on, next, longer, total) {{
                product = MatMul (h, w)
                number = Cast <to = 1> (i)
                shifted = Add (product, number)
                next = Mul (shifted, outer)
                longer = Concat <axis = 0> (past, next)
                magnitudes = Abs (longer)
                total = ReduceSum <keepdims = 0> (magnitudes)
                on = {condition}
            }}
        >
    }}""",
        w=normal(4, 4) / 4,
    )
    sizes = [(1, 1), (3, 4), (2, 40)]
    feeds = [{"x": normal(n, 4), "count": integer(count), "limit": np.array(50, "f")} for n, count in sizes]
    expect_like_onnx_runtime(engine, model, *feeds)
    for count in (0, -3):
        last, grown, totals = engine(model)(feeds[0] | {"count": integer(count)})
        assert last.tolist() == grown.tolist() == normal(1, 4).tolist()
        assert totals.shape == (0,)


@both_engines
def test_while_loop_without_a_count(engine):
    model = parse("""(int64 n) => (steps) {
        one = Constant <value = int64 {1}> ()
        two = Constant <value = int64 {2}> ()
        start = Greater (n, one)
        end, steps = Loop ("", start, n) <
            body = b (int64 i, bool going, int64 k) => (bool on, int64 next, int64 seen) {
                rest = Mod (k, two)
                odd = Equal (rest, one)
                next = If (odd) <
                    then_branch = up () => (int64 u) { u = Sum (k, k, k, one) },
                    else_branch = down () => (int64 d) { d = Div (k, two) }
                >
                on = Greater (next, one)
                seen = Identity (next)
            }
        >
    }""")
    run = engine(model)
    assert run({"n": integer(6)})[0].tolist() == [3, 10, 5, 16, 8, 4, 2, 1]
    assert len(run({"n": integer(27)})[0]) == 111
    assert len(run({"n": integer(1)})[0]) == 0


@both_engines
def test_scan_along_any_axis_in_either_direction(engine):
    model = parse("""(float[3] first, float[3, t] a, float[t, 3] b) => (last, forward, backward) {
        last, forward, backward = Scan (first, a, b) <
            num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [0, 1],
            scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
            body = s (float[3] h, float[3] p, float[3] q) => (float[3] next, float[3] u, float[3] v) {
                scaled = Mul (h, p)
                next = Add (scaled, q)
                u = Sub (next, first)
                v = Neg (h)
            }
        >
    }""")
    feeds = [{"first": normal(3), "a": normal(3, t), "b": normal(t, 3)} for t in (1, 6)]
    expect_like_onnx_runtime(engine, model, *feeds)


def with_functions(graph, functions):
    imports = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    header = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} g {graph} " + "".join(f"{imports} {f}" for f in functions))


@both_engines
def test_functions_with_attributes_defaults_and_missing_inputs(engine):
    model = with_functions(
        """(float[n] x, float top) => (float[n] y, float[n] z) {
            y = local.Twice <slope = 0.5> (x, top)
            z = local.Leak (x)
        }""",
        [
            """Leak <alpha: float = 0.25> (x, top) => (y) {
                leaked = LeakyRelu <alpha: float = @alpha> (x)
                y = Clip (leaked, "", top)
            }""",
            """Twice <slope> (y, top) => (x) {
                once = local.Leak <alpha: float = @slope> (y, top)
                x = local.Leak (once)
            }""",
        ],
    )
    expect_like_onnx_runtime(engine, model, {"x": normal(9), "top": np.array(0.1, "f")})


def test_what_is_wrong_within_a_branch_is_named():
    graph = """(float[2, 3] x) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] product) { product = MatMul(x, x) },
                   else_branch = e () => (float[] same) { same = Identity(x) }>
    }"""
    with pytest.raises(tenfold.InvalidModel, match=r"^node .*\(If\): node .*\(MatMul\): cannot multiply"):
        tenfold.compile(parse(graph, c=np.array(True)))


def test_what_is_wrong_within_functions_is_named():
    graph = "(float[2] x) => (y) { y = local.F (x) }"
    with pytest.raises(tenfold.Unsupported, match="nested more than"):
        tenfold.compile(with_functions(graph, ["F (x) => (y) { y = local.F (x) }"]))
    with pytest.raises(tenfold.Unsupported, match=r"not supported: local::G$"):
        tenfold.compile(with_functions(graph, ["F (x) => (y) { y = local.G (x) }"]))


@both_engines
def test_sequences_within_a_model(engine):
    model = parse("""(float[3, n] x, int64 which) => (joined, picked, length) {
        rows = SplitToSequence <keepdims = 0> (x)
        count = SequenceLength (rows)
        none = SequenceEmpty <dtype = 1> ()
        yes = Constant <value = bool {1}> ()
        reversed = Loop (count, yes, none) <
            body = b (int64 i, bool going, seq(float) list) => (bool on, seq(float) longer) {
                on = Identity (going)
                row = SequenceAt (rows, i)
                front = Constant <value = int64 {0}> ()
                longer = SequenceInsert (list, row, front)
            }
        >
        shorter = SequenceErase (reversed)
        joined = ConcatFromSequence <axis = 1, new_axis = 1> (shorter)
        picked = SequenceAt (reversed, which)
        length = SequenceLength (shorter)
    }""")
    assert isinstance(tenfold.compile(model), tenfold.Model)
    expect_like_onnx_runtime(engine, model, *({"x": normal(3, n), "which": integer(n - 3)} for n in (1, 5)))


def test_a_sequence_of_unknown_length_is_refused():
    with pytest.raises(
        tenfold.Unsupported, match=r"\(SplitToSequence\): a sequence must have a fixed length"
    ):
        tenfold.compile(
            parse("(float[n] x) => (y) { parts = SplitToSequence (x) y = SequenceLength (parts) }")
        )


@both_engines
@pytest.mark.parametrize(
    ("node", "values"),
    [
        ("Reshape (x, s)", [[2, 6], [-1, 3], [0, -1], [12, 1]]),
        ("Expand (x, s)", [[1, 1], [3, 4]]),
        ("Tile (x, s)", [[2, 1], [0, 3]]),
        ("ConstantOfShape (s)", [[2, 3], [0, 1]]),
        ("Slice (x, s, ends)", [[1, -2], [-(2**63), 2**63 - 1], [0, 0]]),
        ("Pad (x, s, , last)", [[1, 2], [-1, 0]]),
    ],
)
def test_sizes_from_data_need_one_compile(engine, node, values):
    model = parse(
        f"(float[3, 4] x, int64[2] s) => (y) {{ y = {node} }}", ends=integer([2, 9]), last=integer([1])
    )
    tenfold.Graph.from_onnx(model)
    expect_like_onnx_runtime(engine, model, *({"x": normal(3, 4), "s": integer(s)} for s in values))


@pytest.mark.parametrize(
    ("node", "value", "message"),
    [
        ("Reshape (x, s)", [5, 2], "cannot reshape"),
        ("Reshape (x, s)", [-1, -1], "cannot reshape"),
        ("Reshape (x, s)", [-2, -6], "out of range"),
        ("ConstantOfShape (s)", [2, -1], "the size 's' is -1"),
    ],
)
def test_bad_sizes_from_data_fail_the_call(node, value, message):
    run = compiled(parse(f"(float[3, 4] x, int64[2] s) => (y) {{ y = {node} }}"))
    with pytest.raises(tenfold.InvalidInput, match=message):
        run({"x": normal(3, 4), "s": integer(value)})


def test_equal_nodes_that_measure_keep_their_sizes():
    model = parse("""(float[n] x) => (y, z) {
        same = Identity (x)
        copy = Neg (x)
        other = Neg (x)
        a = NonZero (x)
        b = NonZero (same)
        c = NonZero (copy)
        d = NonZero (other)
        y = Add (a, b)
        z = Sub (c, d)
    }""")
    assert operators(model).count("nonzero") == 3
    expect_like_onnx_runtime(compiled, model, {"x": np.array([0, 1, 0, 2], "f")})


@both_engines
def test_sizes_from_float_arithmetic_on_dimensions(engine):
    model = parse(
        """(float[n] x) => (whole, halves, filled) {
        count = Size (x)
        real = Cast <to = 1> (count)
        whole = Range (zero, real, one)
        halves = Range (zero, real, half)
        scaled = Mul (real, half)
        size = Cast <to = 7> (scaled)
        shape = Unsqueeze (size, axes)
        filled = ConstantOfShape (shape)
    }""",
        zero=np.array(0, "f"),
        one=np.array(1, "f"),
        half=np.array(0.5, "f"),
        axes=integer([0]),
    )
    expect_like_onnx_runtime(engine, model, *({"x": normal(n)} for n in (0, 1, 7)))


@pytest.mark.parametrize("size", ["1, 16, 12, 12", "n, 16, h, w"])
def test_bodies_are_planned_like_models(size):
    """Layouts with margins around and within the bodies, and stages that work in place."""
    model = parse(
        f"""(float[{size}] x, int64 count) => (last, tops) {{
        stem = Conv <pads = [1, 1, 1, 1]> (x, filter)
        outer = Relu (stem)
        first = Conv <pads = [1, 1, 1, 1]> (outer, filter)
        last, tops = Loop (count, "", first) <
            body = b (int64 i, bool going, state) => (bool on, next, top) {{
                on = Identity (going)
                again = Conv <pads = [1, 1, 1, 1]> (outer, filter)
                inner = Conv <pads = [1, 1, 1, 1]> (state, filter)
                sum = Add (inner, again)
                rest = Mod (i, two)
                odd = Cast <to = 9> (rest)
                next = If (odd) <
                    then_branch = p () => (t) {{ t = Softmax <axis = 1> (sum) }},
                    else_branch = q () => (e) {{
                        row = Gather (outer, front)
                        e = ScatterND <reduction = "add"> (sum, place, row)
                    }}
                >
                top, where = TopK <axis = 1> (next, k)
            }}
        >
    }}""",
        filter=normal(16, 16, 3, 3) / 16,
        two=integer(2),
        k=integer([3]),
        front=integer([0]),
        place=integer([[0]]),
    )
    shapes = [(1, 16, 12, 12)] + ([(2, 16, 5, 31)] if "n" in size else [])
    feeds = [{"x": normal(*shape), "count": integer(count)} for shape in shapes for count in (1, 4)]
    expect_like_onnx_runtime(compiled, model, *feeds)
