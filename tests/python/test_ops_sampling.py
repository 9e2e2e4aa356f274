"""Operators that read images between or at chosen pixels, compiled once for any size."""

import numpy as np
import pytest

import tenfold
from onnx_models import assert_like_onnx_runtime, assert_like_the_reference, compiled, normal, one_node, parse

IMAGES = [{"x": normal(1, 2, 12, 21)}, {"x": normal(2, 3, 31, 9)}]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_with_antialiasing(policy, mode):
    attributes = {"axes": [2, 3], "mode": mode, "antialias": 1, "keep_aspect_ratio_policy": policy}
    model = one_node("Resize", IMAGES[0], None, None, [5, 11], dynamic=True, **attributes)
    assert_like_the_reference(model, *IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_of_a_region_from_data(mode):
    feeds = [image | {"roi": np.float32([0.13, -0.21, 0.87, 1.1])} for image in IMAGES]
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    model = one_node("Resize", feeds[0], None, [6, 14], dynamic=True, axes=[2, 3], mode=mode, **attributes)
    assert_like_the_reference(model, *feeds)


def test_resized_integers_are_rounded_and_saturated():
    feed = {"x": np.uint8([[0, 255, 255, 0, 30, 31]])}
    assert_like_the_reference(one_node("Resize", feed, None, np.float32([1, 3]), mode="cubic"), feed)


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, align):
    feeds = [image | {"grid": normal(len(image["x"]), 3, 19, 2)} for image in IMAGES]
    model = one_node(
        "GridSample", feeds[0], opset=20, dynamic=True, mode=mode, padding_mode=padding, align_corners=align
    )
    assert_like_onnx_runtime(model, *feeds)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_wild_grid_reads_nothing_outside_the_image(padding):
    grid = np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, 3e9, 0, 0]).reshape(1, 1, 4, 2)
    feed = {"x": np.ones((1, 1, 3, 3), np.float32), "grid": grid}
    (y,) = compiled(one_node("GridSample", feed, opset=20, padding_mode=padding))(feed)
    assert y[0, 0, 0, 3] == 1
    assert np.all(np.isnan(y) | (y == 0) | (y == 1))


def regions(count, images):
    corners = np.sort(np.abs(normal(count, 2, 2)) * 14, 1).reshape(count, 4) - 2
    return corners, np.arange(count) % images


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset, samples):
    feeds = [image | dict(zip("rb", regions(7, len(image["x"])), strict=True)) for image in IMAGES]
    attributes = {"output_height": 3, "output_width": 2, "sampling_ratio": samples, "spatial_scale": 0.7}
    model = one_node("RoiAlign", feeds[0], opset=opset, dynamic=True, **attributes)
    assert_like_onnx_runtime(model, *feeds)
    with pytest.raises(tenfold.InvalidInput, match="batch index 1 is out of range"):
        compiled(model)(feeds[0] | {"b": np.ones(7, np.int64)})


def test_an_endless_region_fails_that_call():
    feed = IMAGES[0] | {"r": np.float32([[0, 0, np.inf, 1]]), "b": np.array([0])}
    with pytest.raises(tenfold.InvalidInput, match="a region is too large"):
        compiled(one_node("RoiAlign", feed))(feed)


def test_max_roi_pool():
    corners, images = regions(9, 2)
    feed = IMAGES[1] | {"rois": np.column_stack([images, corners]).astype(np.float32)}
    assert_like_onnx_runtime(
        one_node("MaxRoiPool", feed, dynamic=True, pooled_shape=[2, 3], spatial_scale=0.8), feed
    )


def test_deformable_convolution_in_groups():
    feed = {"x": normal(2, 4, 6, 5), "w": normal(6, 2, 2, 3), "offsets": normal(2, 24, 3, 4)}
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [0, 1, 0, 0]}
    model = one_node("DeformConv", feed, normal(6), normal(2, 12, 3, 4), opset=19, **attributes)
    assert_like_onnx_runtime(model, feed)


@pytest.mark.parametrize("order", [0, 1])
def test_places_of_pooled_maxima(order):
    feeds = [{"x": np.minimum(np.round(image["x"]), 0)} for image in IMAGES]
    attributes = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 0], "storage_order": order}
    assert_like_onnx_runtime(one_node("MaxPool", feeds[0], dynamic=True, outputs=2, **attributes), *feeds)


def test_unpooling_puts_the_maxima_back():
    graph = """(float[n, c, h, w] x) => (float[] y) {
        peaks, places = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (peaks, places)
    }"""
    assert_like_onnx_runtime(parse(graph), {"x": normal(2, 3, 4, 38)}, {"x": normal(1, 1, 2, 2)})


def test_overlapping_windows_add_up():
    feed = {"x": normal(2, 3 * 6, 4 * 9)}
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}
    assert_like_onnx_runtime(one_node("Col2Im", feed, [7, 11], [2, 3], dynamic=True, **attributes), feed)


def test_centre_crop_or_pad():
    assert_like_onnx_runtime(
        one_node("CenterCropPad", IMAGES[0], [15, 14], dynamic=True, axes=[2, 3]), *IMAGES
    )
