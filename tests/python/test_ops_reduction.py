"""Reductions, normalizations and products, compiled for dynamic shapes, against NumPy in float64."""

import numpy as np
import pytest

import tenfold
from onnx_models import assert_close, compiled, normal, one_node

SHAPES = [(1, 1, 1), (2, 3, 37), (5, 67, 2)]
REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


@pytest.mark.parametrize(("axes", "keepdims"), [((0,), 0), ((-1,), 1), ((2, 0), 0), ((0, 1, 2), 1)])
@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduction(op, axes, keepdims):
    model = compiled(one_node(op, {"x": normal(1, 1, 1)}, axes, dynamic=True, keepdims=keepdims))
    for shape in SHAPES:
        x = 1 + normal(*shape) / 8
        assert_close(model({"x": x})[0], REDUCTIONS[op](x.astype(np.float64), axis=axes, keepdims=keepdims))


def test_logsumexp_neither_overflows_nor_makes_a_nan():
    feed = {"x": np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)}
    (y,) = compiled(one_node("ReduceLogSumExp", feed, [1], keepdims=0))(feed)
    assert_close(y, np.array([1000 + np.log(2), -np.inf, np.inf]))


@pytest.mark.parametrize(("op", "inputs"), [("ReduceSum", "x"), ("MatMul", "ab")])
def test_half_floats_accumulate_in_float32(op, inputs):
    feed = dict.fromkeys(inputs, np.ones(5000, np.float16))  # A float16 total stops growing at 2048.
    (y,) = compiled(one_node(op, feed))(feed)
    assert (y.dtype, y.item()) == (np.float16, 5000)


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
@pytest.mark.parametrize(("op", "reference"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_arg_extreme_with_ties_and_limits(op, reference, dtype, last):
    low, high = (-np.inf, np.inf) if dtype == np.float32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.random.default_rng(0).integers(1, 5, (6, 1003)).astype(dtype)
    x[0], x[1] = low, high
    x[2, [5, 700]], x[2, [6, 900]] = low, high
    if dtype == np.float32:
        x[3, [40, 41, 999]] = np.nan
    expected = x.shape[1] - 1 - reference(x[:, ::-1], axis=1) if last else reference(x, axis=1)
    for axis, data in [(1, x), (0, x.T)]:
        model = one_node(op, {"x": data}, dynamic=True, axis=axis, keepdims=0, select_last_index=last)
        assert_close(compiled(model)({"x": data})[0], expected)


def test_argmax_of_an_empty_axis_fails_that_call():
    model = compiled(one_node("ArgMax", {"x": normal(1, 1)}, dynamic=True, axis=1))
    with pytest.raises(tenfold.InvalidInput, match="an empty axis"):
        model({"x": normal(3, 0)})
    assert model({"x": normal(0, 3)})[0].shape == (0, 1)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax_and_its_logarithm(axis):
    softmax, log_softmax = (
        compiled(one_node(op, {"x": normal(1, 1, 1)}, dynamic=True, axis=axis))
        for op in ("Softmax", "LogSoftmax")
    )
    for shape in SHAPES:
        x = np.round(normal(*shape) * 3) + 1000  # With ties for the peak.
        shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
        expected = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
        assert_close(softmax({"x": x})[0], np.exp(expected), atol=0)
        assert_close(log_softmax({"x": x})[0], expected, atol=0)


@pytest.mark.parametrize("axis", [1, 2])
def test_layer_norm(axis):
    feed = {"x": normal(3, 5, 37) + 10, "scale": normal(37), "bias": normal(37, seed=1)}
    x, axes = feed["x"].astype(np.float64), tuple(range(axis, 3))
    standard = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.125)
    (y,) = compiled(one_node("LayerNormalization", feed, axis=axis, epsilon=0.125))(feed)
    assert_close(y, standard * feed["scale"] + feed["bias"], atol=1e-5)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((19,), (19,)),
        ((19,), (2, 19, 5)),
        ((2, 7, 19), (19,)),
        ((3, 1, 7, 19), (2, 19, 33)),
        ((4, 0), (0, 3)),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_matmul(left, right, dynamic):
    feed = {"a": normal(*left), "b": normal(*right, seed=1)}
    (y,) = compiled(one_node("MatMul", feed, dynamic=dynamic))(feed)
    assert_close(y, feed["a"].astype(np.float64) @ feed["b"], atol=1e-5)


def test_matmul_names_both_shapes():
    with pytest.raises(tenfold.InvalidModel, match=r"multiply \[2, 384\] by \[512, 8\]: 384 and 512 differ"):
        tenfold.compile(one_node("MatMul", {"a": normal(2, 384), "b": normal(512, 8)}))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bik", [(2, 3, 19), (2, 19, 5)]),
        ("ii", [(4, 4)]),
        ("iij,jk->ki", [(3, 3, 5), (5, 2)]),
        ("b a, aC", [(3, 4), (4, 5)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("ij,jk,kl,l->i", [(3, 9), (9, 17), (17, 4), (4,)]),
        ("ab,cd,bc,e->da", [(2, 3), (4, 5), (3, 4), (6,)]),
        (",i,j->ji", [(), (3,), (4,)]),
        ("ab,bc,cd,de,ef,fg,gh,ha", [(2, 2)] * 8),
    ],
)
def test_einsum(equation, shapes, dynamic):
    feed = {f"x{i}": normal(*shape, dtype=np.float64, seed=i) for i, shape in enumerate(shapes)}
    (y,) = compiled(one_node("Einsum", feed, dynamic=dynamic, equation=equation))(feed)
    assert_close(y, np.asarray(np.einsum(equation, *feed.values())), 1e-12, 1e-12)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij", "has 1 terms for 2 operands"),
        ("ijk,jk", "'ijk' doesn't label an operand of rank 2"),
        ("ij,jk->iz", "has the label 'z'"),
        ("ij,jk->ii", "repeats the label 'i'"),
        ("i1,jk", "only letters"),
        ("ij,ij", "labelled 'i' have sizes 2 and 3"),
    ],
)
def test_bad_einsum(equation, message):
    with pytest.raises(tenfold.InvalidModel, match=message):
        tenfold.compile(one_node("Einsum", {"a": normal(2, 3), "b": normal(3, 4)}, equation=equation))
