"""Fourier transforms against NumPy, and the statistics of the random operators."""

import numpy as np
import pytest

from onnx_models import (
    assert_close,
    assert_like_onnx_runtime,
    compiled,
    normal,
    one_node,
    parse,
)


def as_complex(x):
    return x[..., 0].astype(np.complex128) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize(
    ("length", "parts", "inverse"),
    [(1, 2, 0), (7, 1, 0), (400, 1, 0), (1031, 2, 1), (4096, 2, 1), (6 * 37, 2, 0)],
)
def test_dft_of_a_fixed_length(length, parts, inverse):
    feed = {"x": normal(2, length, 3, parts)}
    expected = (np.fft.ifft if inverse else np.fft.fft)(as_complex(feed["x"]), axis=1)
    (actual,) = compiled(one_node("DFT", feed, opset=17, inverse=inverse))(feed)
    assert_close(actual, as_pairs(expected), atol=2e-6 * np.abs(expected).max())


def test_a_real_signal_of_any_length_comes_back():
    graph = """(float[b, n, 1] x) => (half, y) {
        half = DFT <onesided = 1> (x)
        sizes = Shape <start = 1, end = 2> (x)
        length = Squeeze(sizes)
        y = DFT <onesided = 1, inverse = 1> (half, length)
    }"""
    model = compiled(parse(graph, 20))
    for length in (1, 2, 9, 50):
        x = normal(2, length, 1)
        half, y = model({"x": x})
        assert_close(half, as_pairs(np.fft.rfft(x[..., 0])), atol=1e-5)
        assert_close(y, x, atol=1e-5)


def test_stft_of_any_length():
    window = np.hanning(400).astype(np.float32)
    model = compiled(one_node("STFT", {"x": normal(1, 1, 1)}, 160, window, dynamic=True))
    for length in (400, 559, 2000):
        x = normal(2, length, 1)
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
        assert_close(model({"x": x})[0], as_pairs(np.fft.rfft(frames * window)), atol=5e-5)


def test_mel_filters_of_a_speech_model():
    model = one_node("MelWeightMatrix", {}, 80, 400, 16000, np.float32(20), np.float32(7600))
    assert_like_onnx_runtime(model, {})


COUNT = 100_000


def draw(op, x, engine=compiled, **attributes):
    return engine(one_node(op, {"x": x}, **attributes))({"x": x})[0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_uniform_numbers_fill_their_range_evenly(dtype):
    y = draw("RandomUniformLike", np.zeros(COUNT, dtype), low=-1.0, high=3.0)
    assert y.dtype == dtype and y.min() >= -1 and y.max() < 3
    assert_close(np.histogram(y.astype(np.float64), 8, (-1, 3))[0] / COUNT, np.full(8, 1 / 8), atol=0.005)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.015


def test_normal_numbers_have_their_moments():
    y = (draw("RandomNormalLike", np.zeros(COUNT, np.float32), mean=5.0, scale=2.0) - 5) / 2
    assert_close(np.array([np.mean(y**k) for k in (1, 2, 3, 4)]), np.array([0, 1, 0, 3.0]), 0.03, 0.04)


def test_bernoulli_and_multinomial_draw_by_their_chances():
    chances = np.float32([0, 0.1, 0.6, 0.3, 0])
    assert_close(draw("Bernoulli", np.tile(chances, (COUNT, 1))).mean(0), chances, 0.03, 0)
    with np.errstate(divide="ignore"):
        classes = draw("Multinomial", np.log(chances)[None] + 500, sample_size=COUNT)
    assert classes.dtype == np.int32
    assert_close(np.bincount(classes[0], minlength=5) / COUNT, chances, 0.03, 0)
