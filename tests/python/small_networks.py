"""Small networks in the forms that exporters write, which ONNX Runtime's tools recognise."""

import re

import numpy as np

from onnx_models import normal, parse

HEADS, WIDTH, HIDDEN, WORDS, PLACES = 4, 8, 32, 50, 128

NUMBERS = {
    "i0": [0], "i1": [1], "i2": [2], "i3": [3], "last": [-1], "before_last": [-2], "end": [2**62],
    "same": [0, 0], "first": 0, "second": 1, "by_head": [0, 0, HEADS, WIDTH],
    "by_token": [0, 0, HIDDEN], "thirds": [HIDDEN] * 3,
}  # fmt: skip
REALS = {"one": 1, "half": 0.5, "root2": 2**0.5, "root_width": WIDTH**0.5, "filter": -10000}


def build(text, opset=17, **constants):
    """A name such as w_3x4_a is a random weight of that shape, and gain_a is one that is close to 1."""
    constants |= {name: np.array(value, np.int64) for name, value in NUMBERS.items()}
    constants |= {name: np.float32(value) for name, value in REALS.items()}
    for seed, (name, sizes) in enumerate(sorted(set(re.findall(r"\b(w_([\dx]+)_\w+)", text)))):
        shape = [int(size) for size in sizes.split("x")]
        depth = shape[0] if len(shape) < 3 else np.prod(shape[1:])
        constants[name] = normal(*shape, seed=seed) / np.float32(depth**0.5)
    for seed, name in enumerate(sorted(set(re.findall(r"\bgain_\w+", text)))):
        constants[name] = 1 + normal(HIDDEN, seed=seed) / 8
    model = parse(
        text, opset, **{name: x for name, x in constants.items() if re.search(rf"\b{name}\b", text)}
    )
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}{number}"
    return model


def layers(text, count):
    """In each copy of the text, # is the layer's number and @ is the next one's."""
    return "".join(text.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def dense(result, x, rows=HIDDEN, columns=HIDDEN):
    return f"""{result}_product = MatMul({x}, w_{rows}x{columns}_{result})
        {result} = Add({result}_product, w_{columns}_{result})"""


def norm(result, x):
    return f"{result} = LayerNormalization<axis=-1, epsilon=1e-5>({x}, gain_{result}, w_{HIDDEN}_{result})"


def heads(result, x, order="0, 2, 1, 3"):
    return f"{result}_split = Reshape({x}, by_head) {result} = Transpose<perm=[{order}]>({result}_split)"


def feed_forward(result, x):
    return f"""{dense("up#", x, columns=64)}
        scaled# = Div(up#, root2) erf# = Erf(scaled#) gate# = Add(erf#, one)
        gated# = Mul(up#, gate#) gelu# = Mul(gated#, half)
        {dense(result, "gelu#", rows=64)}"""


PADDING = """mask3 = Unsqueeze(mask, i1) mask4 = Unsqueeze(mask3, i2) kept = Cast<to=1>(mask4)
    dropped = Sub(one, kept) padding = Mul(dropped, filter)"""
MIXED = """weights# = Softmax<axis=3>(masked#) mixed# = MatMul(weights#, values#)
    turned# = Transpose<perm=[0, 2, 1, 3]>(mixed#) joined# = Reshape(turned#, by_token)"""


def bert():
    layer = f"""
        {dense("q#", "x#")} {dense("k#", "x#")} {dense("v#", "x#")}
        {heads("queries#", "q#")} {heads("keys#", "k#", "0, 2, 3, 1")} {heads("values#", "v#")}
        products# = MatMul(queries#, keys#) scores# = Div(products#, root_width)
        masked# = Add(scores#, padding)
        {MIXED} {dense("out#", "joined#")} sum# = Add(out#, x#) {norm("middle#", "sum#")}
        {feed_forward("down#", "middle#")} total# = Add(down#, middle#) {norm("x@", "total#")}"""
    tokens = "int64[batch, tokens]"
    return build(f"""({tokens} ids, {tokens} mask, {tokens} places) => (float[batch, tokens, {HIDDEN}] x2) {{
        words = Gather(w_{WORDS}x{HIDDEN}_words, ids) where = Gather(w_{PLACES}x{HIDDEN}_places, places)
        embedded = Add(words, where) {norm("x0", "embedded")} {PADDING} {layers(layer, 2)} }}""")


def gpt2(stacked, count=2):
    """With `stacked`, a layer's keys and values are one tensor, as ONNX Runtime's optimizer needs."""
    shape = f"batch, {HEADS}, ?, {WIDTH}"
    if stacked:
        cache = f", float[2, {shape}] %#"
        before = "past_k# = Gather(past#, first) past_v# = Gather(past#, second)"
        after = """k5# = Unsqueeze(present_k#, i0) v5# = Unsqueeze(present_v#, i0)
            present# = Concat<axis=0>(k5#, v5#)"""
    else:
        cache, before, after = f", float[{shape}] %_k#, float[{shape}] %_v#", "", ""
    layer = f"""
        {norm("in#", "x#")} {dense("qkv#", "in#", columns=96)} q#, k#, v# = Split<axis=2>(qkv#, thirds)
        {heads("queries#", "q#")} {heads("new_k#", "k#")} {heads("new_v#", "v#")} {before}
        present_k# = Concat<axis=-2>(past_k#, new_k#) present_v# = Concat<axis=-2>(past_v#, new_v#) {after}
        keys# = Transpose<perm=[0, 1, 3, 2]>(present_k#)
        products# = MatMul(queries#, keys#) scores# = Div(products#, root_width)
        shape# = Shape(scores#) keys1# = Slice(shape#, last, end)
        tokens1# = Slice(shape#, before_last, last)
        keys0# = Squeeze(keys1#, i0) tokens0# = Squeeze(tokens1#, i0) old0# = Sub(keys0#, tokens0#)
        old1# = Unsqueeze(old0#, i0) rows# = Slice(triangle, old1#, keys1#, i2)
        seen# = Slice(rows#, i0, keys1#, i3)
        causal# = Where(seen#, scores#, huge) masked# = Add(causal#, padding)
        {MIXED.replace("values#", "present_v#")}
        flat# = Reshape(joined#, as_rows) gemm# = Gemm(flat#, w_32x32_out#, w_32_out#)
        out# = Reshape(gemm#, sizes) sum# = Add(out#, x#) {norm("middle#", "sum#")}
        {feed_forward("down#", "middle#")} x@ = Add(sum#, down#)"""
    pasts, presents = (
        layers(cache.replace("%", name).replace("?", length), count)
        for name, length in [("past", "past"), ("present", "total")]
    )
    tokens = "int64[batch, tokens]"
    text = f"""({tokens} ids, int64[batch, total] mask, {tokens} places{pasts})
        => (float[batch, tokens, {WORDS}] logits{presents}) {{
        words = Gather(w_{WORDS}x{HIDDEN}_words, ids) where = Gather(w_{PLACES}x{HIDDEN}_places, places)
        x0 = Add(words, where) sizes = Shape(x0)
        mask2 = Reshape(mask, same) {PADDING.replace("(mask,", "(mask2,")} {layers(layer, count)}
        {norm("final", f"x{count}")} logits = MatMul(final, w_{HIDDEN}x{WORDS}_logits) }}"""
    triangle = np.tri(PLACES, dtype=bool)[None, None]
    return build(text, triangle=triangle, huge=np.float32(-3e38), as_rows=np.array([-1, HIDDEN]))


def token_feed(batch, tokens, past=0):
    """For `bert`, or `gpt2` but for its past. The second token of every sample but the first is padding."""
    mask = np.ones((batch, past + tokens), np.int64)
    mask[1:, 1:2] = 0
    ids = np.random.default_rng([batch, tokens, past]).integers(WORDS, size=(batch, tokens))
    return {"ids": ids, "mask": mask, "places": np.tile(np.arange(past, past + tokens), (batch, 1))}


def convolutional():
    """With a branch for each kind of operator that ONNX Runtime's static quantizer knows."""
    return build("""(float[batch, 3, 16, 16] image) => (float[batch, 10] chances) {
        c1 = Conv<pads=[1, 1, 1, 1]>(image, w_16x3x3x3_a, w_16_a) r1 = Relu(c1)
        p1 = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r1)
        c2 = Conv<pads=[1, 1, 1, 1], group=16>(p1, w_16x1x3x3_b, w_16_b) l2 = LeakyRelu<alpha=0.1>(c2)
        c3 = Conv(l2, w_16x16x1x1_c, w_16_c) sum = Add(c3, p1) gate = Sigmoid(sum) gated = Mul(sum, gate)
        both = Concat<axis=1>(gated, l2) p2 = AveragePool<kernel_shape=[3, 3], strides=[2, 2]>(both)
        means = GlobalAveragePool(p2) flat = Flatten(means)
        hidden = Gemm<transB=1>(flat, w_24x32_d, w_24_d) logits = MatMul(hidden, w_24x10_e)
        chances = Softmax(logits) }""")


def grouped_decoder(rows="past"):
    """As ONNX Runtime's model builder writes it, with the lengths taken from the mask."""
    cache = f"float[batch, 2, {rows}, 16]"
    layer = f"""
        in# = SimplifiedLayerNormalization(x#, gain_#) qkv# = MatMul(in#, w_{HIDDEN}x128_#)
        mixed#, present_k#, present_v# =
            com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>
            (qkv#, "", "", past_k#, past_v#, ends, total, w_{PLACES}x8_cos, w_{PLACES}x8_sin)
        out# = MatMul(mixed#, w_64x{HIDDEN}_#) x@ = Add(x#, out#)"""
    pasts = layers(f", {cache} past_k#, {cache} past_v#", 2)
    presents = pasts.replace(f", {rows},", ", ?,").replace("past_", "present_")
    model = build(f"""(int64[batch, tokens] ids, int64[batch, keys] mask{pasts})
        => (float[batch, tokens, {WORDS}] logits{presents}) {{
        counts = ReduceSum(mask, i1) lasts = Sub(counts, i1) ends = Cast<to=6>(lasts)
        shape = Shape(mask) keys = Gather(shape, second) total = Cast<to=6>(keys)
        x0 = Gather(w_{WORDS}x{HIDDEN}_words, ids) {layers(layer, 2)}
        logits = MatMul(x2, w_{HIDDEN}x{WORDS}_logits) }}""")
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def static_decoder(rows):
    """One layer whose cache has a fixed shape. An input says where to write."""
    cache = f"float[batch, {HEADS}, {rows}, {WIDTH}]"
    text = f"""(int64[batch, tokens] ids, int64[batch] starts, {cache} past_k, {cache} past_v)
        => (float[batch, {HEADS}, tokens, {WIDTH}] mixed, {cache} present_k, {cache} present_v) {{
        x = Gather(w_{WORDS}x{HIDDEN}_words, ids) {dense("k", "x")} {dense("v", "x")}
        {heads("queries", "x")} {heads("new_k", "k")} {heads("new_v", "v")}
        present_k = TensorScatter(past_k, new_k, starts) present_v = TensorScatter(past_v, new_v, starts)
        mixed = Attention(queries, present_k, present_v) }}"""
    return build(text, opset=24)
