"""Winograd's convolution against the definition in float64."""

import itertools

import numpy as np
import pytest

import tenfold
from onnx_models import normal, one_node


def by_definition(x, weight, bias, strides, pads):
    rank = x.ndim - 2
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], axis=tuple(range(2, x.ndim)))
    windows = windows[(slice(None), slice(None), *(slice(None, None, stride) for stride in strides))]
    place, tap = "xyz"[:rank], "ijk"[:rank]
    with np.errstate(invalid="ignore"):
        products = np.einsum(f"nc{place}{tap},oc{tap}->no{place}", windows, weight.astype(np.float64))
    return products + bias.reshape(-1, *[1] * rank)


def compile_by_tiles(node, form):
    assert "winograd_product" in tenfold.emit(node, "schedule", expansions={"conv": form})
    return tenfold.compile(node, expansions={"conv": form})


def assert_accurate(actual, expected):
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    np.testing.assert_allclose(actual[finite], expected[finite], 0, 1e-5 * np.abs(expected[finite]).max())


@pytest.mark.parametrize("form", ["winograd_2", "winograd_4"])
@pytest.mark.parametrize(
    ("weight", "strides", "pads"),
    [
        ((19, 21, 3, 3), [1, 1], [1, 1, 1, 1]),
        ((32, 16, 3, 3), [1, 1], [0, 2, 1, 0]),
        ((17, 16, 3, 3), [2, 2], [1, 1, 1, 1]),
        ((16, 8, 5, 2), [1, 1], [2, 0, 2, 1]),
        ((16, 8, 1, 7), [1, 2], [0, 3, 0, 3]),
        ((40, 24, 3), [1], [1, 1]),
        ((16, 16, 3, 3, 3), [1, 1, 1], [1, 1, 1, 1, 1, 1]),
    ],
)
def test_any_window_on_any_size(form, weight, strides, pads):
    weights, bias = normal(*weight), normal(weight[0])
    sizes = [(7, 9, 5), (16, 23, 4), (5, 8, 8)]
    images = [normal(1 + i, weight[1], *size[: len(strides)]) for i, size in enumerate(sizes)]
    for dynamic, feeds in [(True, images), (False, images[1:2])]:
        node = one_node("Conv", {"x": feeds[0]}, weights, bias, dynamic=dynamic, strides=strides, pads=pads)
        model = compile_by_tiles(node, form)
        for x in feeds:
            assert_accurate(model(x), by_definition(x, weights, bias, strides, pads))


@pytest.mark.parametrize(("form", "stride"), [("winograd_2", 1), ("winograd_4", 1), ("winograd_4", 2)])
def test_special_values_reach_only_the_outputs_that_read_them(form, stride):
    weights, bias, image = normal(20, 16, 3, 3) / 8, normal(20), normal(1, 16, 13, 14)
    attributes = {"strides": [stride] * 2, "pads": [1] * 4}
    model = compile_by_tiles(one_node("Conv", {"x": image}, weights, bias, **attributes), form)
    for value, row, column in itertools.product([np.nan, np.inf, -np.inf, 3e38], range(13), [0, 3, 4, 13]):
        x = image.copy()
        x[0, 5, row, column] = value
        assert_accurate(model(x), by_definition(x, weights, bias, **attributes))


def test_an_infinite_weight_gives_infinite_outputs():
    weights, bias, x = normal(16, 16, 3, 3), normal(16), np.abs(normal(1, 16, 10, 10))
    weights[3, 2, 1, 1] = np.inf
    model = compile_by_tiles(one_node("Conv", {"x": x}, weights, bias), "winograd_4")
    assert_accurate(model(x), by_definition(x, weights, bias, [1, 1], [0] * 4))


@pytest.mark.parametrize(("channels", "size", "chosen"), [(64, 56, True), (3, 56, False), (512, 1, False)])
def test_it_is_chosen_where_it_saves_time(channels, size, chosen):
    node = one_node("Conv", {"x": normal(1, channels, size, size)}, normal(64, channels, 3, 3), pads=[1] * 4)
    assert ("winograd" in tenfold.emit(node, "schedule", target="x86-64-v4")) == chosen


def usual_form(x, weights):
    node = one_node("Conv", {"x": x}, weights, pads=[1] * 4)
    return "winograd" in tenfold.emit(node, "schedule", target="x86-64-v4"), tenfold.compile(node)


@pytest.mark.parametrize(
    "make",
    [
        np.ones_like,
        np.sign,
        lambda w: np.round(40 * w),
        lambda w: w * (normal(*w.shape) > 0),
        lambda w: np.broadcast_to(w[:1, :1], w.shape).copy(),
        lambda w: np.concatenate([w[1:], np.ones_like(w[:1])]),
    ],
)
def test_weights_that_do_not_look_trained_take_the_definition(make):
    x, trained = np.round(normal(1, 32, 40, 40)), normal(32, 32, 3, 3)
    assert usual_form(x, trained)[0]
    is_tiled, model = usual_form(x, weights := make(trained))
    assert not is_tiled
    if (weights == np.round(weights)).all():
        np.testing.assert_array_equal(model(x), by_definition(x, weights, np.zeros(32), [1, 1], [1] * 4))


@pytest.mark.parametrize(("stride", "pad"), [(1, 1), (1, 0), (2, 0)])
def test_an_error_is_relative_to_the_window_of_its_own_output(stride, pad):
    weights, image = normal(20, 16, 3, 3) / 8, normal(1, 16, 14, 16)
    attributes = {"strides": [stride] * 2, "pads": [pad] * 4}
    model = compile_by_tiles(one_node("Conv", {"x": image}, weights, **attributes), "winograd_4")
    places = [np.s_[0, 5, 6, 3], np.s_[0, :, 13, 15], np.s_[0, :, 5:, :7], np.s_[0, 2, :, 9:]]
    for value, place in itertools.product([0, -9999, 1e7, 1e20], places):
        for x in image.copy(), image * (np.arange(16) < 4):
            x[place] = value
            expected = by_definition(x, weights, np.zeros(20), **attributes)
            size = by_definition(abs(x), abs(weights), np.zeros(20), **attributes)
            assert (abs(model(x) - expected) <= 1e-5 * size).all(), (value, place)
