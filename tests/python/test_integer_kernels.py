"""Products of bytes, compressed weights and QDQ graphs: their answers, and that they stay narrow."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

import tenfold
from onnx_models import assert_close, both_engines, compiled, normal, one_node, onnx_runtime, parse
from tenfold import Graph, te

# With dot products if this machine has them, and with the 256-bit and 128-bit forms that stand in for them.
every_form = pytest.mark.parametrize("target", ["host", "x86-64-v3", "x86-64-v2"])


def codes(dtype, *shape, seed=0):
    """Half of them are extreme, so that a sum of two products would saturate 16 bits."""
    rng, limits = np.random.default_rng([seed, *shape]), np.iinfo(dtype)
    extreme = rng.choice([limits.min, limits.max], shape)
    return np.where(rng.random(shape) < 0.5, extreme, rng.integers(limits.min, limits.max, shape)).astype(
        dtype
    )


def centred(x, zero):
    return x.astype(np.int64) - (0 if zero is None else zero.astype(np.int64))


@every_form
@pytest.mark.parametrize(
    ("a_type", "b_type", "depth", "columns"),
    [
        ("uint8", "int8", 256, 100),
        ("int8", "int8", 37, 48),
        ("uint8", "uint8", 66, 7),
        ("int8", "uint8", 3, 33),
    ],
)
def test_matmul_integer_is_exact(target, a_type, b_type, depth, columns):
    b, a_zero, b_zero = codes(b_type, depth, columns), codes(a_type), codes(b_type, columns)
    graph = f"({a_type}[n, {depth}] a) => (y) {{ y = MatMulInteger(a, b, p, q) }}"
    model = tenfold.compile(parse(graph, b=b, p=a_zero, q=b_zero), target=target)
    for rows in [0, 1, 13, 70]:
        a = codes(a_type, rows, depth)
        assert_close(model(a), centred(a, a_zero) @ centred(b, b_zero))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("left", "right"), [((2, 30, 64), (2, 64, 50)), ((1, 21), (21, 40)), ((9,), (9, 5))])
def test_matmul_integer_of_two_inputs(dynamic, left, right):
    feed = {"a": codes("uint8", *left), "b": codes("int8", *right), "p": codes("uint8"), "q": codes("int8")}
    [y] = compiled(one_node("MatMulInteger", feed, dynamic=dynamic))(feed)
    assert_close(y, centred(feed["a"], feed["p"]) @ centred(feed["b"], feed["q"]))


@pytest.mark.parametrize("target", ["host", "x86-64-v3"])
@pytest.mark.parametrize(
    ("types", "channels", "filters", "size", "stride", "groups"),
    [
        (("uint8", "int8"), 3, 32, 3, 2, 1),
        (("uint8", "int8"), 32, 40, 1, 1, 1),
        (("int8", "uint8"), 18, 20, 3, 1, 1),
        (("uint8", "int8"), 40, 40, 3, 1, 40),
        (("uint8", "uint8"), 16, 64, 3, 2, 2),
    ],
)
@pytest.mark.parametrize("is_constant", [True, False], ids=["constant zero", "zero as an input"])
def test_conv_integer_is_exact(target, types, channels, filters, size, stride, groups, is_constant):
    x, w = codes(types[0], 2, channels, 11, 19), codes(types[1], filters, channels // groups, size, size)
    x_zero, w_zero, pad = np.array(77, types[0]), codes(types[1], filters), size // 2
    feed = {"x": x} if is_constant else {"x": x, "p": x_zero}
    graph = f"""({types[0]}[2, {channels}, 11, 19] x {"" if is_constant else f", {types[0]} p"}) => (y) {{
        y = ConvInteger<pads = {[pad] * 4}, strides = {[stride] * 2}, group = {groups}>(x, w, p, q)
    }}"""
    model = parse(graph, w=w, q=w_zero, **({"p": x_zero} if is_constant else {}))

    padded = np.pad(centred(x, x_zero), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]
    weights = centred(w, w_zero.reshape(-1, 1, 1, 1)).reshape(groups, -1, *w.shape[1:])
    expected = np.einsum("ngchwyx,gocyx->ngohw", windows.reshape(2, groups, -1, *windows.shape[2:]), weights)
    assert_close(
        tenfold.compile(model, target=target).run(feed)["y"], expected.reshape(2, -1, *expected.shape[3:])
    )


def product_of_bytes(dtype):
    a, b = te.placeholder((40, 64), dtype, name="a"), te.placeholder((64, 48), "int8", name="b")
    k = te.reduce_axis(64)
    return Graph(
        [a, b],
        [
            te.compute(
                (40, 48), lambda i, j: te.sum(a[i, k].astype("int32") * b[k, j].astype("int32"), axis=k)
            )
        ],
    )


@pytest.mark.parametrize(
    ("target", "dtype", "instruction"),
    [
        ("icelake-server", "uint8", "vpdpbusd"),
        ("alderlake", "uint8", "vpdpbusd"),
        ("x86-64-v3", "uint8", "vpmaddwd"),
        ("neoverse-n1", "int8", "sdot"),
    ],
)
def test_a_formula_on_bytes_gets_dot_products(target, dtype, instruction):
    code = tenfold.emit(product_of_bytes(dtype), "asm", target=target)
    assert instruction in code
    assert "maddubs" not in code  # It saturates.
    a, b = codes(dtype, 40, 64), codes("int8", 64, 48)
    assert_close(tenfold.compile(product_of_bytes(dtype))(a, b), centred(a, None) @ centred(b, None))


def packed(values, bits):
    """Along the last axis, lowest bits first."""
    each = 8 // bits
    whole = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)])
    return (whole.reshape(*values.shape[:-1], -1, each) << np.arange(0, 8, bits)).sum(-1).astype("uint8")


def matmul_nbits(depth, columns, bits, block, level, zeros=None, dtype="float32"):
    """A model, and the weights and the bias that it stands for."""
    rng, blocks = np.random.default_rng(depth), -(-depth // block)
    stored = rng.integers(1 << bits, size=(columns, blocks, block))
    scales, bias = (normal(columns, blocks) / 2**bits).astype(dtype), normal(columns).astype(dtype)
    zero = (
        np.full((columns, blocks), 1 << (bits - 1))
        if zeros is None
        else rng.integers(1 << bits, size=scales.shape)
    )
    zero = (zero + 0.25).astype(dtype) if zeros == "float" else zero
    given = None if zeros is None else zero if zeros == "float" else packed(zero, bits)
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    model = one_node(
        "MatMulNBits",
        {"x": np.zeros((1, 1, depth), dtype)},
        *(packed(stored, bits), scales, given, None, bias),
        domain="com.microsoft",
        **attributes,
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "sequence"
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    weights = (stored - zero[..., None].astype(np.float64)) * scales[..., None]
    return model, weights.reshape(columns, -1)[:, :depth].T, bias


def rounded(x, block):
    blocks = np.pad(x, [(0, 0), (0, 0), (0, -x.shape[-1] % block)]).reshape(*x.shape[:2], -1, block)
    largest = np.abs(blocks).max(-1, keepdims=True)
    return (np.round(blocks * (127 / largest)) * (largest / 127)).reshape(*x.shape[:2], -1)[
        ..., : x.shape[-1]
    ]


@pytest.mark.parametrize("target", ["host", "x86-64-v3"])
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("depth", "columns", "bits", "block", "zeros"),
    [
        (256, 150, 4, 32, None),
        (200, 64, 4, 16, "packed"),
        (256, 21, 8, 64, "float"),
        (100, 40, 2, 128, "packed"),
    ],
)
def test_matmul_nbits(target, level, depth, columns, bits, block, zeros):
    model, weights, bias = matmul_nbits(depth, columns, bits, block, level, zeros)
    native = tenfold.compile(model, target=target)
    for shape in [(1, 1), (3, 1), (2, 19)]:
        x = normal(*shape, depth)
        expected = (rounded(x, block) if level == 4 else x).astype(np.float64) @ weights + bias
        assert_close(native(x), expected, atol=5e-5)


@both_engines
@pytest.mark.parametrize("level", [0, 4])
def test_matmul_nbits_is_like_onnx_runtime(engine, level):
    model, feed = matmul_nbits(96, 20, 4, 32, level, "packed")[0], {"x": normal(1, 3, 96)}
    assert_close(engine(model)(feed)[0], onnx_runtime(model)(feed)[0], atol=2e-5)


@pytest.mark.parametrize("level", [0, 4])
def test_matmul_nbits_keeps_zeros_and_nans_to_their_rows(level):
    model, weights, bias = matmul_nbits(64, 32, 4, 32, level, dtype="float16")
    x = np.zeros((1, 3, 64), "float16")
    x[0, 1, 40], x[0, 2, 5] = np.nan, 2
    assert_close(compiled(model)({"x": x})[0], x @ weights + bias, 2e-3, 2e-3)


@both_engines
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "packed"), (8, "float")])
def test_matmul_nbits_of_infinities(engine, level, bits, zeros):
    model, weights, bias = matmul_nbits(96, 40, bits, 32, level, zeros)
    x = normal(1, 4, 96)
    x[0, 0, 5], x[0, 1, 95], x[0, 2, [0, 40]], x[0, 3] = np.inf, -np.inf, np.inf, np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(engine(model)({"x": x})[0], (x[..., None] * weights).sum(-2) + bias)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("bits", 3, "2, 4 or 8"),
        ("block_size", 24, "power of two"),
        ("K", 60, "K is 60"),
        ("N", 9, "the weights"),
    ],
)
def test_matmul_nbits_refuses(name, value, message):
    model = matmul_nbits(64, 8, 4, 32, 0)[0]
    next(a for a in model.graph.node[0].attribute if a.name == name).i = value
    with pytest.raises(tenfold.Error, match=message):
        tenfold.compile(model)


def saved_size(model, folder):
    tenfold.compile(model).save(folder / "model.tenfold")
    return (folder / "model.tenfold").stat().st_size


@pytest.mark.parametrize("level", [0, 4])
def test_codes_stay_compressed(tmp_path, level):
    assert saved_size(matmul_nbits(1024, 2048, 4, 128, level)[0], tmp_path) < 0.7 * 1024 * 2048


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_weights_stay_compressed(tmp_path, dtype):
    w, x = normal(1000, 1024, dtype=dtype), normal(5, 1024)
    model = parse("(float[n, 1024] x) => (y) { v = Cast<to = 1>(w)  y = Gemm<transB = 1>(x, v) }", w=w)
    assert saved_size(model, tmp_path) < 1.2 * w.nbytes
    assert_close(tenfold.load(tmp_path / "model.tenfold")(x), x @ w.astype(np.float64).T, atol=2e-4)


def qdq_block(dtype, bias_scale):
    """Two convolutions, a pool and a residual sum, as a quantizer writes them."""
    weight_scales = np.linspace(0.001, 0.002, 16, dtype="float32")
    return parse(
        """(float[n, 16, 12, 12] x) => (y) {
            xq = QuantizeLinear(x, s, z)  xf = DequantizeLinear(xq, s, z)
            wf = DequantizeLinear<axis = 0>(w, ws)  bf = DequantizeLinear<axis = 0>(b, bs)
            c = Conv<pads = [1, 1, 1, 1]>(xf, wf, bf)  r = Relu(c)
            cq = QuantizeLinear(r, t, z)  cf = DequantizeLinear(cq, t, z)
            a = Add(cf, xf)  aq = QuantizeLinear(a, t, z)  af = DequantizeLinear(aq, t, z)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(af)
            pq = QuantizeLinear(p, t, z)  pf = DequantizeLinear(pq, t, z)
            y = Conv(pf, wf)
        }""",
        s=np.float32(0.031),
        t=np.float32(0.053),
        z=np.array(11 if dtype == "int8" else 139, dtype),
        w=codes("int8", 16, 16, 3, 3),
        ws=weight_scales,
        b=np.arange(-8000, 8000, 1000, dtype="int32"),
        bs=weight_scales * np.float32(bias_scale),
    )


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("bias_scale", [0.031, 0.02], ids=["bias on the grid of the sums", "bias on another"])
def test_a_qdq_graph_runs_on_integers(dtype, bias_scale):
    model, feed = qdq_block(dtype, bias_scale), {"x": normal(2, 16, 12, 12)}
    [actual], [expected] = compiled(model)(feed), tenfold.interpret(model, feed).values()
    # A value that lies on a tie may round to the next code, which moves the sums that read it by one product.
    assert np.mean(np.abs(actual - expected) > 1e-4) < 0.1
    assert_close(actual, expected, atol=2 * 128 * 0.002 * 0.053)
    code = tenfold.emit(model, "asm", target="icelake-server")
    assert "vpdpbusd" in code
    assert "vfmadd" not in code


def test_a_negative_scale_turns_a_pool_around():
    x = codes("int8", 1, 2, 4, 4)
    graph = (
        "(int8[1, 2, 4, 4] x) => (y) { f = DequantizeLinear(x, s)  y = MaxPool<kernel_shape = [4, 4]>(f) }"
    )
    assert_close(compiled(parse(graph, s=np.float32(-2)))({"x": x})[0], -2.0 * x.min((2, 3), keepdims=True))


def test_a_qdq_sum_that_would_wrap_stays_in_floats():
    x, w = np.full((1, 70000), 255, "uint8"), np.full((70000, 2), -128, "int8")
    graph = """(uint8[1, 70000] x) => (y) {
        a = DequantizeLinear(x, s)  b = DequantizeLinear(w, s)  y = MatMul(a, b)
    }"""
    assert_close(compiled(parse(graph, s=np.float32(1), w=w))({"x": x})[0], x.astype(float) @ w, rtol=1e-4)


@pytest.mark.parametrize(("step", "result_step", "offset"), [(1e30, 1e-10, 0), (1, 1e-38, 5)])
def test_scales_whose_quotient_overflows_are_not_merged(step, result_step, offset):
    graph = "(int8[3] x) => (y) { f = DequantizeLinear(x, s)  g = Sub(f, c)  y = QuantizeLinear(g, t, z) }"
    model = parse(graph, s=np.float32(step), c=np.float32(offset), t=np.float32(result_step), z=np.uint8(9))
    assert compiled(model)({"x": np.int8([-1, 0, 1]) + np.int8(offset)})[0].tolist() == [0, 9, 255]


@pytest.mark.parametrize(
    ("a", "a_scale", "b", "b_scale"),
    [((3, 8), (), (8, 2), ()), ((3, 8), (3,), (8,), ()), ((8,), (), (2, 8, 3), (2, 1, 3))],
)
def test_qlinear_matmul_with_float16_scales_and_vectors(a, a_scale, b, b_scale):
    def operand(shape, scale_shape):
        exponents = np.arange(np.prod(scale_shape)).reshape(scale_shape) % 2 - 14
        return codes("int8", *shape), np.float16(2.0**exponents), np.zeros(scale_shape, "int8")

    (x, s, p), (w, t, q) = operand(a, a_scale), operand(b, b_scale)
    model = one_node("QLinearMatMul", {"x": x}, s, p, w, t, q, np.float16(2**-17), np.int8(0), opset=21)
    real = (x.T * s.astype(float)).T @ (w * t.astype(float))
    assert_close(compiled(model)({"x": x})[0], np.clip(np.round(real * 2**17), -128, 127))


def blocked(dtype, shape, axis, block, has_zero):
    """Codes with their scales and zero points, and the floats that they stand for."""
    rng, limits = np.random.default_rng(block), ml_dtypes.iinfo(dtype)
    blocks = [-(-size // block) if d == axis else size for d, size in enumerate(shape)]
    w, z = (rng.integers(limits.min, limits.max + 1, size) for size in (shape, blocks))
    s, place = normal(*blocks) / limits.max, np.arange(shape[axis]) // block
    real = (w - has_zero * z.take(place, axis)) * s.take(place, axis).astype(float)
    node = f"v = DequantizeLinear<axis = {axis}, block_size = {block}>(w, s{', z' * has_zero})"
    return node, {"w": w.astype(dtype), "s": s, "z": z.astype(dtype)}, real


@pytest.mark.parametrize(
    ("dtype", "has_zero", "is_transposed"),
    [
        (ml_dtypes.int4, False, False),
        (ml_dtypes.int4, True, True),
        (ml_dtypes.uint4, False, True),
        (ml_dtypes.uint4, True, False),
        (ml_dtypes.int2, True, False),
        (np.int8, True, False),
    ],
)
def test_weights_that_are_dequantized_by_blocks_stay_compressed(tmp_path, dtype, has_zero, is_transposed):
    shape = (1001, 1000) if is_transposed else (1000, 1001)
    node, weights, real = blocked(dtype, shape, int(is_transposed), 128, has_zero)
    graph = f"(float[n, 1000] x) => (y) {{ {node}  y = Gemm<transB = {int(is_transposed)}>(x, v, b) }}"
    x, b = normal(3, 1000), normal(1001)
    size = saved_size(parse(graph, 25, b=b, **weights), tmp_path)
    assert size < real.size * (ml_dtypes.iinfo(dtype).bits + 2) / 8
    expected = x @ (real.T if is_transposed else real) + b
    assert_close(tenfold.load(tmp_path / "model.tenfold")(x), expected, atol=3e-4)


@pytest.mark.parametrize(("axis", "block"), [(1, 16), (0, 3), (0, 2**62)])
def test_other_blocks_of_weights(axis, block):
    node, weights, real = blocked(ml_dtypes.int4, (32, 40), axis, block, True)
    model, x = parse(f"(float[n, 32] x) => (y) {{ {node}  y = MatMul(x, v) }}", 21, **weights), normal(3, 32)
    assert_close(compiled(model)({"x": x})[0], x @ real, atol=1e-5)


@pytest.mark.parametrize("kind", ["float16", "a scale for each row", "blocks of rows", "blocks of columns"])
def test_a_table_is_gathered_before_it_is_widened(tmp_path, kind):
    if kind == "float16":
        real = normal(8000, 64, dtype=np.float16)
        node, weights = "v = Cast<to = 1>(w)", {"w": real}
    elif kind == "a scale for each row":
        node, weights = (
            "v = DequantizeLinear<axis = 0>(w, s)",
            {"w": codes("int8", 8000, 64), "s": normal(8000)},
        )
        real = weights["w"] * weights["s"][:, None]
    else:
        node, weights, real = blocked(ml_dtypes.uint4, (8000, 64), int(kind == "blocks of rows"), 32, True)
    model = parse(f"(int64[b, n] ids) => (y) {{ {node}  y = Gather(v, ids) }}", 21, **weights)
    assert saved_size(model, tmp_path) < 1.3 * weights["w"].nbytes
    native, ids = tenfold.load(tmp_path / "model.tenfold"), np.array([[0, 7999, -1], [33, -8000, 4]])
    assert_close(native(ids), real[ids])
    with pytest.raises(tenfold.Error, match="8000"):
        native(ids + 1)


@pytest.mark.parametrize("target", ["x86-64-v3", "neoverse-n1"])
def test_masked_loads_of_bytes_are_not_written_out_lane_by_lane(target):
    graph = """(uint8[n, 17, h, w] x) => (y) {
        y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(x)
    }"""
    assert tenfold.emit(parse(graph), "asm", target=target).count("\n") < 15_000
    feed = {"x": codes("uint8", 1, 17, 9, 151)}
    actual = tenfold.compile(parse(graph), target="x86-64-v3").run(feed)["y"]
    assert_close(actual, onnx_runtime(parse(graph))(feed)[0])
