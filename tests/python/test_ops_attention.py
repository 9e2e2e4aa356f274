"""The operators of language models, compiled once for any batch and length."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import tenfold
from onnx_models import assert_close, assert_like_the_reference, compiled, normal, one_node, parse


def test_causal_attention_with_shared_heads_and_a_growing_cache():
    graph = """(float[b, s, 64] q, float[b, s, 32] k, float[b, s, 16] v, bool[b, 1, s, t] mask,
                float[b, 2, p, 16] past_k, float[b, 2, p, 8] past_v) => (y, keys, values) {
        y, keys, values = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1>
            (q, k, v, mask, past_k, past_v)
    }"""
    feeds = [
        {
            "q": normal(b, s, 64),
            "k": normal(b, s, 32),
            "v": normal(b, s, 16),
            "mask": normal(b, 1, s, s + p) > -0.5,
        }
        | {"past_k": normal(b, 2, p, 16), "past_v": normal(b, 2, p, 8)}
        for b, s, p in [(1, 19, 0), (3, 1, 19), (2, 5, 40)]
    ]
    assert_like_the_reference(parse(graph, 24), *feeds)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [8, 20])
def test_rotary_embedding(width, interleaved):
    tables = {"cos": normal(50, width // 2), "sin": normal(50, width // 2, seed=1)}
    graph = f"""(float[b, 3, s, 20] x, int64[b, s] places) => (y) {{
        y = RotaryEmbedding <interleaved = {interleaved}, rotary_embedding_dim = {width}>
            (x, cos, sin, places)
    }}"""
    feeds = [
        {"x": normal(b, 3, s, 20), "places": np.arange(b * s).reshape(b, s)} for b, s in [(1, 1), (2, 23)]
    ]
    assert_like_the_reference(parse(graph, 23, **tables), *feeds)


def test_a_write_beyond_the_cache_fails_that_call():
    feed = {"cache": normal(2, 5, 3), "update": normal(2, 2, 3), "starts": np.array([0, 4])}
    with pytest.raises(tenfold.InvalidInput, match="index 5 is out of range"):
        compiled(one_node("TensorScatter", feed, opset=24))(feed)
    assert_like_the_reference(one_node("TensorScatter", feed, opset=24, dynamic=True, mode="circular"), feed)


def test_linear_attention_of_any_length():
    graph = """(float[b, t, 16] q, float[b, t, 8] k, float[b, t, 6] v, float[b, 2, 4, 3] s,
                float[b, t, 2] decay, float[b, t, 1] rate) => (y, state) {
        y, state = LinearAttention <q_num_heads = 4, kv_num_heads = 2> (q, k, v, s, decay, rate)
    }"""
    feeds = [
        {"q": normal(b, t, 16), "k": normal(b, t, 8) / 3, "v": normal(b, t, 6), "s": normal(b, 2, 4, 3)}
        | {"decay": -np.abs(normal(b, t, 2)), "rate": normal(b, t, 1) / 2}
        for b, t in [(1, 1), (3, 17), (2, 0)]
    ]
    assert_like_the_reference(parse(graph, 29), *feeds)


def test_a_label_out_of_range_fails_that_call_unless_it_is_ignored():
    feed = {"scores": normal(3, 5), "labels": np.array([1, 7, 4])}
    assert_like_the_reference(one_node("SoftmaxCrossEntropyLoss", feed, dynamic=True, ignore_index=7), feed)
    with pytest.raises(tenfold.InvalidInput, match="7 is out of range"):
        compiled(one_node("SoftmaxCrossEntropyLoss", feed))(feed)


@pytest.mark.parametrize("is_causal", [0, 1])
def test_attention_reads_no_padding_of_a_cache(is_causal):
    feed = {"q": normal(2, 4, 2, 8), "k": normal(2, 2, 9, 8), "v": normal(2, 2, 9, 8, seed=1)}
    model = one_node("Attention", feed, None, None, None, [7, 3], opset=24, is_causal=is_causal)
    (expected,) = ReferenceEvaluator(model).run(None, feed)
    for name in "kv":
        feed[name][0, :, 7:], feed[name][1, :, 3:] = np.nan, np.inf
    assert_close(tenfold.compile(model)(**feed), expected)
