"""Published models with branches and with sizes from data match ONNX Runtime, each from one compile."""

import numpy as np
import pytest

import tenfold
from bench.published import Published
from onnx_models import normal
from test_published_files import Both

pytestmark = pytest.mark.real_files


def vowels(rate, seconds):
    """Bursts of a buzz with two formants, between silences."""
    t = np.arange(int(rate * seconds)) / rate
    phase = 2 * np.pi * np.cumsum(120 + 20 * np.sin(2 * np.pi * 3 * t)) / rate
    gains = [
        np.exp(-(((120 * k - 700) / 200) ** 2)) + 0.6 * np.exp(-(((120 * k - 1200) / 200) ** 2))
        for k in range(20)
    ]
    buzz = sum(gain * np.sin(k * phase) for k, gain in enumerate(gains))
    return (0.1 * buzz * np.maximum(np.sin(2 * np.pi * 2 * t), 0) + 1e-3 * normal(len(t))).astype("f")


def test_silero_vad_streams_its_state_at_both_rates():
    model = Both("silero_vad")
    for rate, batch in [(16_000, 1), (8_000, 1), (16_000, 5), (8_000, 32)]:
        hop, context = rate // 1000 * 32, rate // 1000 * 4
        audio = np.stack([np.roll(vowels(rate, 2), 100 * row) for row in range(batch)])
        state = np.zeros((2, batch, 128), "f")
        for start in range(0, audio.shape[1] - hop - context, hop):
            _, state = model(
                {"input": audio[:, start : start + context + hop], "state": state, "sr": np.array(rate)}
            )
        assert np.abs(state).max() > 0.1


def test_piper_speaks_without_noise():
    """The voice magnifies rounding, so both engines are measured against the same graph in float64.

    Over 14 inputs, ONNX Runtime was up to 1.2e-4 of the peak away from that, and Tenfold up to 4.1e-4.
    """
    model = Both("piper")
    exact = tenfold.compile(tenfold.Graph.from_onnx(Published("piper").model_path).astype("float64"))
    lengths, ours, theirs = set(), [], []
    for counts, pace in [([1], 1), ([3], 1), ([23], 1), ([23], 1.5), ([60], 1), ([90], 0.8), ([17, 9], 1)]:
        phonemes = np.random.default_rng(counts).integers(1, 100, (len(counts), max(counts)))
        feed = {"input": phonemes, "input_lengths": np.array(counts), "scales": np.array([0, pace, 0], "f")}
        audio = exact.run(feed | {"scales": feed["scales"].astype(np.float64)})["output"]
        for errors, (actual,) in [(ours, model.ours.run(None, feed)), (theirs, model.theirs(feed))]:
            assert (actual.dtype, actual.shape) == (np.float32, audio.shape)
            errors.append(np.abs(actual - audio).max() / np.abs(audio).max())
        lengths.add(audio.shape[-1])
    assert len(lengths) > 5
    assert np.max(theirs) < 5e-4
    assert np.max(ours) < 1e-3
