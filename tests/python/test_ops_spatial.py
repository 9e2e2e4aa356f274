"""Convolution, pooling and resizing, compiled once for any image size, against ONNX Runtime."""

import numpy as np
import pytest

import tenfold
from onnx_models import assert_like_onnx_runtime, compiled, normal, one_node

SIZES = {1: [(7,), (38,)], 2: [(7, 8), (12, 21)], 3: [(7, 8, 9)]}


def check(op, channels, rank, *constants, **attributes):
    feeds = [{"x": normal(1 + i, channels, *size)} for i, size in enumerate(SIZES[rank])]
    assert_like_onnx_runtime(one_node(op, feeds[-1], *constants, **attributes), feeds[-1])
    assert_like_onnx_runtime(one_node(op, feeds[0], *constants, dynamic=True, **attributes), *feeds)


@pytest.mark.parametrize(
    ("weight", "attributes"),
    [
        ((5, 3, 3), {"strides": [2], "pads": [2, 0]}),
        ((19, 7, 1, 1), {}),
        ((19, 7, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((4, 3, 3, 2), {"strides": [2, 3], "dilations": [2, 1], "pads": [0, 2, 1, 3]}),
        ((6, 2, 3, 3), {"group": 3}),
        ((19, 1, 3, 3), {"group": 19, "pads": [1, 1, 1, 1], "strides": [2, 2]}),
        ((8, 1, 3, 3), {"group": 4}),
        ((4, 3, 4, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 3]}),
        ((4, 3, 2, 2), {"auto_pad": "SAME_LOWER"}),
        ((3, 2, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1], "strides": [1, 2, 1]}),
    ],
)
def test_conv(weight, attributes):
    channels = weight[1] * attributes.get("group", 1)
    check("Conv", channels, len(weight) - 2, normal(*weight) / 4, normal(weight[0]), **attributes)


@pytest.mark.parametrize(
    ("weight", "attributes"),
    [
        ((3, 5, 4), {"strides": [2], "pads": [1, 1]}),
        ((4, 3, 3, 3), {"strides": [3, 2], "dilations": [1, 2], "group": 2, "output_padding": [2, 1]}),
        ((2, 3, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((4, 3, 4, 6), {"strides": [2, 3], "group": 2, "pads": [1, 0, 2, 0], "output_padding": [1, 2]}),
        ((3, 19, 2, 3), {"strides": [2, 1], "dilations": [1, 2]}),
    ],
)
def test_conv_transpose(weight, attributes):
    bias = normal(weight[1] * attributes.get("group", 1))
    check("ConvTranspose", weight[0], len(weight) - 2, normal(*weight) / 4, bias, **attributes)


@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3], "strides": [2], "pads": [1, 0]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "strides": [3, 2], "dilations": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 2, 2], "strides": [2, 2, 2], "auto_pad": "SAME_UPPER"},
    ],
)
@pytest.mark.parametrize(
    ("op", "attributes"), [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
def test_pool(op, attributes, window):
    check(op, 19, len(window["kernel_shape"]), opset=22, **window, **attributes)


@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "target",
    [(np.float32([1, 1, 2, 2]),), (np.float32([0.75, 1.5]),), (None, np.array([3, 16]))],
    ids=["doubled", "scaled", "sized"],
)
def test_resize(target, mode, coordinates):
    axes = {"axes": [2, 3]} if len(target[-1]) == 2 else {}
    check("Resize", 3, 2, None, *target, mode=mode, coordinate_transformation_mode=coordinates, **axes)


def test_a_scale_means_the_fraction_that_it_was_rounded_from():
    feed = {"x": normal(1, 1, 10, 10)}
    assert_like_onnx_runtime(
        one_node("Resize", feed, None, np.float32([1, 1, 0.7, 1.3]), mode="linear"), feed
    )


def test_an_image_that_does_not_fit_fails_that_call():
    model = compiled(one_node("Conv", {"x": normal(1, 2, 3, 3)}, normal(4, 2, 3, 3), dynamic=True))
    with pytest.raises(tenfold.InvalidInput, match="spans 3 doesn't fit in a padded axis of size 2"):
        model({"x": normal(1, 2, 5, 2)})
    with pytest.raises(tenfold.InvalidInput, match="the input has 3 channels, but the weight is for 2"):
        model({"x": normal(1, 3, 5, 5)})
    assert model({"x": normal(0, 2, 5, 5)})[0].shape == (0, 4, 3, 3)
