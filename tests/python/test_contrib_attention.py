"""ONNX Runtime's own attention operators, against ONNX Runtime. One compile serves each test's sizes."""

import numpy as np
import pytest

import tenfold
from contrib_models import Fed, codes, contrib, int32
from onnx_models import assert_close, assert_like_onnx_runtime, both_engines, compiled, normal, onnx_runtime

HEADS, WIDTH = 4, 16
HIDDEN = HEADS * WIDTH
SIZES = [(2, 5, 0), (3, 1, 18), (2, 3, 4), (1, 20, 1)]  # batch, new tokens, past


def padding(kind, batch, tokens, total):
    """Each sample keeps its last key, or with ends its first, so that no query is left without any."""
    if kind in ("keys", "pairs"):
        mask = codes(*([batch, total] if kind == "keys" else [batch, tokens, total]), dtype=np.int32) & 1
        mask[..., 0] = 1
        return mask
    ends = np.maximum(total - np.arange(batch), 1)
    return int32(*ends) if kind == "ends" else int32(*ends, *np.minimum(np.arange(batch), ends - 1))


MASKS = {"ends": ["n"], "ranges": ["n"], "keys": ["batch", "total"], "pairs": ["batch", "tokens", "total"]}


def mask_input(kind):
    return kind and Fed("mask", *MASKS[kind], dtype=np.int32)


def only_inputs_of(model, feeds):
    return [{x.name: feed[x.name] for x in model.graph.input} for feed in feeds]


def self_attention_feeds(model, kind, has_past):
    for batch, tokens, past in SIZES:
        total = tokens + past * has_past
        feed = {
            "x": normal(batch, tokens, 24),
            "codes": codes(batch, tokens, 24),
            "mask": kind and padding(kind, batch, tokens, total),
            "past": normal(2, batch, HEADS, past, WIDTH),
            "bias": normal(1, HEADS, tokens, total),
        }
        yield from only_inputs_of(model, [feed])


PAST = Fed("past", 2, "batch", HEADS, "past", WIDTH)


@pytest.mark.parametrize(
    ("kind", "has_past", "has_bias", "attributes"),
    [
        (None, False, False, {}),
        ("ends", False, False, {"qkv_hidden_sizes": [HIDDEN, HIDDEN, 24]}),
        ("ranges", False, True, {"scale": 0.1}),
        ("keys", True, False, {"unidirectional": 1}),
        ("pairs", True, False, {"mask_filter_value": -2.0}),
    ],
)
def test_attention(kind, has_past, has_bias, attributes):
    columns = sum(attributes.get("qkv_hidden_sizes", [HIDDEN] * 3))
    model = contrib(
        "Attention",
        Fed("x", "batch", "tokens", 24),
        normal(24, columns) / 4,
        normal(columns),
        mask_input(kind),
        PAST if has_past else None,
        Fed("bias", 1, HEADS, "tokens", "total") if has_bias else None,
        outputs=1 + has_past,
        num_heads=HEADS,
        **attributes,
    )
    assert_like_onnx_runtime(model, *self_attention_feeds(model, kind, has_past))


@pytest.mark.parametrize(("columns", "has_past"), [((), False), ((3 * HIDDEN,), True)])
def test_quantized_attention(columns, has_past):
    model = contrib(
        "QAttention",
        Fed("codes", "batch", "tokens", 24, dtype=np.uint8),
        codes(24, 3 * HIDDEN, dtype=np.int8, limit=63),
        normal(3 * HIDDEN),
        np.float32(0.01),
        np.float32(0.004) + np.abs(normal(*columns)) / 1000,
        mask_input("keys"),
        np.uint8(120),
        codes(*columns, dtype=np.int8, limit=5),
        PAST if has_past else None,
        outputs=1 + has_past,
        num_heads=HEADS,
        unidirectional=int(has_past),
    )
    assert_like_onnx_runtime(model, *self_attention_feeds(model, "keys", has_past))


@pytest.mark.parametrize(
    ("kind", "has_past", "has_bias", "attributes"),
    [
        (None, False, False, {"unidirectional": 1}),
        ("ends", False, True, {"scale": 0.5}),
        ("keys", True, False, {"unidirectional": 1}),
        ("pairs", True, True, {}),
    ],
)
def test_multi_head_attention(kind, has_past, has_bias, attributes):
    model = contrib(
        "MultiHeadAttention",
        *(Fed(name, "batch", "tokens", HIDDEN) for name in "qkv"),
        normal(3 * HIDDEN),
        mask_input(kind),
        Fed("bias", "batch", 1, "tokens", "total") if has_bias else None,
        *(Fed(name, "batch", HEADS, "past", WIDTH) for name in ["past_k", "past_v"] * has_past),
        outputs=3 if has_past else 1,
        num_heads=HEADS,
        **attributes,
    )
    feeds = [
        {name: normal(batch, tokens, HIDDEN, seed=seed) for seed, name in enumerate("qkv")}
        | {
            name: normal(batch, HEADS, past, WIDTH, seed=seed)
            for seed, name in enumerate(["past_k", "past_v"])
        }
        | {"mask": kind and padding(kind, batch, tokens, tokens + past * has_past)}
        | {"bias": normal(batch, 1, tokens, tokens + past * has_past)}
        for batch, tokens, past in SIZES
    ]
    assert_like_onnx_runtime(model, *only_inputs_of(model, feeds))


@pytest.mark.parametrize("by_head", [False, True])
def test_cross_attention(by_head):
    def shape(batch, keys, width):
        return (batch, HEADS, keys, width) if by_head else (batch, keys, HEADS * width)

    width = WIDTH if by_head else 6
    model = contrib(
        "MultiHeadAttention",
        Fed("q", "batch", "tokens", HIDDEN),
        Fed("k", *shape("batch", "total", WIDTH)),
        Fed("v", *shape("batch", "total", width)),
        normal(2 * HIDDEN + HEADS * width),
        mask_input("keys"),
        num_heads=HEADS,
    )
    feeds = [
        {
            "q": normal(batch, tokens, HIDDEN),
            "k": normal(*shape(batch, keys + 2, WIDTH)),
            "v": normal(*shape(batch, keys + 2, width), seed=1),
            "mask": padding("keys", batch, tokens, keys + 2),
        }
        for batch, tokens, keys in SIZES
    ]
    assert_like_onnx_runtime(model, *feeds)


def tables(pairs):
    angles = normal(40, pairs)
    return np.cos(angles), np.sin(angles)


@pytest.mark.parametrize(
    ("by_head", "is_offset", "attributes"),
    [
        (False, False, {}),
        (True, True, {"interleaved": 1}),
        (False, True, {"num_heads": HEADS, "rotary_embedding_dim": 8}),
        (True, False, {"num_heads": HEADS, "rotary_embedding_dim": 8, "interleaved": 1}),
    ],
)
def test_rotary_embedding(by_head, is_offset, attributes):
    def shape(batch, tokens):
        return (batch, HEADS, tokens, WIDTH) if by_head else (batch, tokens, HIDDEN)

    model = contrib(
        "RotaryEmbedding",
        Fed("x", *shape("batch", "tokens")),
        Fed("ids", *([1] if is_offset else ["batch", "tokens"]), dtype=np.int64),
        *tables(attributes.get("rotary_embedding_dim", WIDTH) // 2),
        **attributes,
    )
    feeds = [
        {
            "x": normal(*shape(batch, tokens)),
            "ids": np.array([past]) if is_offset else np.abs(codes(batch, tokens, dtype=np.int64, limit=39)),
        }
        for batch, tokens, past in SIZES
    ]
    assert_like_onnx_runtime(model, *feeds)
    with pytest.raises(tenfold.InvalidInput, match="position"):
        compiled(model)(feeds[0] | {"ids": feeds[0]["ids"] + 40})


GROUPS = 2


def grouped_model(*more, packed=False, has_past=True, **attributes):
    sizes = {"q": HIDDEN + 2 * GROUPS * WIDTH} if packed else {"q": HIDDEN, "k": 32, "v": 32}
    return contrib(
        "GroupQueryAttention",
        *(Fed(name, "batch", "tokens", sizes[name]) if name in sizes else None for name in "qkv"),
        *(Fed(name, "batch", GROUPS, "past", WIDTH) if has_past else None for name in ["past_k", "past_v"]),
        Fed("last", "batch", dtype=np.int32),
        Fed("total", dtype=np.int32),
        *more,
        outputs=3,
        num_heads=HEADS,
        kv_num_heads=GROUPS,
        **attributes,
    )


def grouped_feed(model, lengths, tokens, room):
    batch, total = len(lengths), max(*lengths, tokens)
    columns = {
        x.name: x.type.tensor_type.shape.dim[-1].dim_value for x in model.graph.input if x.name in "qkv"
    }
    feed = {name: normal(batch, tokens, size, seed=ord(name)) for name, size in columns.items()}
    feed |= {name: normal(batch, GROUPS, room, WIDTH, seed=s) for s, name in enumerate(["past_k", "past_v"])}
    feed |= {"last": int32(*lengths) - 1, "total": np.array(total, np.int32)}
    feed |= {"ids": np.maximum(np.array(lengths)[:, None] - tokens, 0) + np.arange(tokens) + 3}
    return only_inputs_of(model, [feed | {"bias": normal(batch, 1, tokens, total)}])[0]


# The length of each sample after the step, the new tokens, and the rows that the past has.
GROUPED_STEPS = {
    "prompt": ([6, 6], 6, 0),
    "prompt padded on the right": ([7, 3], 7, 0),
    "prompt into a buffer": ([5], 5, 12),
    "token": ([19, 19], 1, 18),
    "token for samples of different lengths": ([9, 4, 1], 1, 8),
    "token into a buffer": ([6, 11], 1, 32),
    "later chunk": ([12], 4, 8),
}


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ((), {}),
        ((), {"has_past": False, "smooth_softmax": 1}),
        (tables(8), {"do_rotary": 1, "packed": True, "local_window_size": 3}),
        (tables(8), {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.5, "softcap": 2.0}),
        ((*tables(8), Fed("ids", "batch", "tokens", dtype=np.int64)), {"do_rotary": 1}),
        ((None, None, None, Fed("bias", "batch", 1, "tokens", "keys"), normal(HEADS)), {"softcap": 3.0}),
        ((), {"causal": 0}),
    ],
)
def test_group_query_attention(more, options):
    """What lies beyond a sample's length is unspecified, in the result and in the present."""
    model = grouped_model(*more, **options)
    ours, theirs = compiled(model), onnx_runtime(model)
    for lengths, tokens, room in GROUPED_STEPS.values():
        if room and not options.get("has_past", True):
            continue
        feed = grouped_feed(model, lengths, tokens, room)
        for actual, expected in zip(ours(feed), theirs(feed), strict=True):
            assert actual.shape == expected.shape
            for sample, length in enumerate(lengths):
                assert_close(actual[sample, ..., :length, :], expected[sample, ..., :length, :], atol=1e-5)


@both_engines
@pytest.mark.parametrize("filling", [np.nan, np.inf])
def test_group_query_attention_reads_no_row_beyond_a_length(filling, engine):
    model = grouped_model()
    feed = grouped_feed(model, [9, 4, 1], 1, 12)
    expected = onnx_runtime(model)(feed)[0]
    for sample, last in enumerate(feed["last"]):
        feed["past_k"][sample, :, last:] = feed["past_v"][sample, :, last:] = filling
    assert_close(engine(model)(feed)[0], expected, atol=1e-5)


def test_group_query_attention_checks_its_lengths():
    model = grouped_model()
    run, feed = compiled(model), grouped_feed(model, [5], 1, 4)
    for change, message in [
        ({"last": int32(5)}, "seqlens_k"),
        ({"last": int32(-1)}, "seqlens_k"),
        ({"total": np.array(6, np.int32)}, "total_sequence_length is 6, for a past of 4 and 1 new tokens"),
    ]:
        with pytest.raises(tenfold.InvalidInput, match=message):
            run(feed | change)


X, WEIGHTS = Fed("x", 1, 2, 24), normal(24, 3 * HIDDEN)
QKV = [Fed(name, 1, 2, HIDDEN) for name in "qkv"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (contrib("Attention", X, WEIGHTS, num_heads=4, do_rotary=1), "do_rotary=1"),
        (contrib("Attention", X, WEIGHTS, num_heads=4, past_present_share_buffer=1), "past_present_share"),
        (contrib("Attention", X, WEIGHTS, None, np.ones((1, 1, 2, 2), np.int32), num_heads=4), "rank 4"),
        (contrib("MultiHeadAttention", Fed("q", 1, 2, 4, 3, 16), num_heads=4), "packed"),
        (contrib("MultiHeadAttention", *QKV, *[None] * 5, int32(0), num_heads=4), "input 8"),
        (contrib("MultiHeadAttention", *QKV, outputs=4, num_heads=4), "output 3"),
        (contrib("RotaryEmbedding", QKV[0], [0], *tables(8), is_packed_batching=1), "is_packed_batching"),
        (grouped_model(sliding_window_cache=1), "sliding_window_cache"),
        (grouped_model(k_quant_type="PER_TENSOR"), "k_quant_type"),
        (grouped_model(*[None] * 7, normal(WIDTH), normal(WIDTH)), "input 14"),
        (grouped_model(*[None] * 9, int32(1)), "input 16"),
    ],
)
def test_what_is_not_implemented_is_refused(model, message):
    with pytest.raises(tenfold.Unsupported, match=message):
        tenfold.Graph.from_onnx(model)


@pytest.mark.parametrize(
    "model",
    [
        contrib("Attention", X, WEIGHTS, num_heads=0),
        contrib("Attention", X, WEIGHTS, num_heads=5),
        contrib("Attention", X, WEIGHTS[:, 1:], num_heads=4),
        contrib("Attention", X, WEIGHTS, num_heads=4, qkv_hidden_sizes=[-64, 192, 64]),
        contrib("Attention", X, WEIGHTS, None, int32(1, 1, 1), num_heads=4),
        contrib("MultiHeadAttention", *QKV, normal(HIDDEN), num_heads=4),
        contrib("MultiHeadAttention", *QKV, None, np.ones((1, 3), np.int32), num_heads=4),
        contrib("RotaryEmbedding", QKV[0], [0], *tables(0)),
        contrib("RotaryEmbedding", QKV[0], [0], *tables(8), num_heads=100),
        contrib("RotaryEmbedding", QKV[0], [0], *tables(8), num_heads=-1),
        contrib("GroupQueryAttention", *QKV, None, None, int32(1), np.int32(2), num_heads=4, kv_num_heads=8),
        grouped_model(local_window_size=0),
        grouped_model(do_rotary=1),
    ],
)
def test_malformed_nodes_are_refused(model):
    with pytest.raises(tenfold.InvalidModel, match="node 'only'"):
        tenfold.Graph.from_onnx(model)


def test_group_query_attention_in_float16():
    model = grouped_model()
    feed = grouped_feed(model, [12], 4, 8)
    halves = {name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in feed.items()}
    actual = tenfold.compile(tenfold.Graph.from_onnx(model).astype("float16"))(**halves)
    for got, expected in zip(actual, onnx_runtime(model)(feed), strict=True):
        assert got.dtype == np.float16
        assert_close(got, expected, atol=5e-3)
