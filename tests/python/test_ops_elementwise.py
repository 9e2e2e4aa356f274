"""Elementwise operators, compiled, against NumPy in float64."""

from fractions import Fraction

import numpy as np
import pytest

import tenfold
from onnx_models import assert_close, both_engines, compiled, normal, one_node, parse
from tenfold import ops, te

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MAGNITUDES = [0, 1e-30, 1e-9, 1e-3, 0.3, 0.5, 0.999, 1, 1.001, 1.5, 2.5, 7, 30, 89, 1e4, np.inf, np.nan]
SPECIAL = np.concatenate([MAGNITUDES, np.negative(MAGNITUDES), normal(99, dtype=np.float64)])
TOLERANCE = {np.float16: 1e-3, np.float32: 1e-6, np.float64: 1e-14}

UNARY = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Log1p": np.log1p,
    "Reciprocal": np.reciprocal,
    "Round": np.round,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "Tan": np.tan,
}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("op", UNARY)
def test_unary_keeps_relative_accuracy_and_special_values(op, dtype):
    feed = {"x": SPECIAL.astype(dtype)}
    (y,) = compiled(one_node(op, feed, opset=29))(feed)
    assert y.dtype == dtype
    assert_close(
        y, UNARY[op](feed["x"].astype(np.float64)).astype(dtype), TOLERANCE[dtype], np.finfo(dtype).tiny
    )


@both_engines
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("fmod", "reference"), [(1, np.fmod), (0, np.remainder)])
def test_float_remainders_are_exact_for_any_quotient(fmod, reference, dtype, engine):
    limits = np.finfo(dtype)
    values = np.concatenate([SPECIAL[:44], [limits.max, limits.max / 3, limits.tiny * 7]]).astype(dtype)
    feed = {"a": values[:, None], "b": values}
    (y,) = engine(one_node("Mod", feed, opset=28, fmod=fmod))(feed)
    np.testing.assert_array_equal(y, reference(*feed.values()))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_integer_division_at_the_limits(dtype):
    limits = np.iinfo(dtype)
    values = [v for v in (limits.min + 1, -7, -2, -1, 1, 2, 7, limits.max) if v >= limits.min]
    feed = {"a": np.array(values, dtype)[:, None], "b": np.array(values, dtype)}
    truncated = [[abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) for b in values] for a in values]
    assert compiled(one_node("Div", feed))(feed)[0].tolist() == truncated
    assert_close(compiled(one_node("Mod", feed, fmod=0))(feed)[0], np.remainder(*feed.values()))
    assert_close(compiled(one_node("Mod", feed, fmod=1))(feed)[0], np.fmod(*feed.values()))


@both_engines
@pytest.mark.parametrize(("op", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_integer_division_by_zero_fails_the_call(op, attributes, engine):
    feed = {"a": np.arange(100, dtype=np.int32), "b": np.ones(100, np.int32)}
    run = engine(one_node(op, feed, dynamic=True, **attributes))
    run(feed)
    feed["b"][77] = 0
    with pytest.raises(tenfold.InvalidInput, match="integer division by zero"):
        run(feed)
    for zeros in (feed["b"], np.int32(0)):
        with pytest.raises((tenfold.InvalidModel, tenfold.InvalidInput), match="integer division by zero"):
            engine(one_node(op, {"a": feed["a"]}, zeros, **attributes))({"a": feed["a"]})


def test_division_by_a_size_of_zero_fails_the_call():
    model = tenfold.compile(
        parse("(int64[n] x) => (int64[1] y) { n = Shape(x) y = Div(six, n) }", six=np.int64([6]))
    )
    assert model(np.arange(2)) == 3
    with pytest.raises(tenfold.InvalidInput, match="integer division by zero"):
        model(np.arange(0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("base", [2, 10])
def test_logarithms_are_exact_at_the_powers_of_their_base(base, dtype):
    ours, numpys, limits = getattr(ops, f"log{base}"), getattr(np, f"log{base}"), np.finfo(dtype)
    x = te.placeholder(["n"], dtype)
    model = tenfold.compile(tenfold.Graph(x, ours(x)))
    exponents = range(int(numpys(limits.smallest_normal)), int(numpys(limits.max / 2)))
    assert model(np.array([Fraction(base) ** n for n in exponents], dtype)).tolist() == list(exponents)

    bits = np.random.default_rng(0).integers(0, 256, 80_000, np.uint8).view(dtype)
    special = np.array([0, -0.0, np.inf, -np.inf, limits.smallest_subnormal, limits.max], dtype)
    values = np.concatenate([bits, special, 1 + normal(1000, dtype=dtype) / 4])
    with np.errstate(all="ignore"):
        assert_close(model(values), numpys(values.astype(np.longdouble)), rtol=2 * limits.eps, atol=0)


def test_integer_powers_are_exact():
    feed = {
        "base": np.array([3, -7, 2, 0, 0, -1, -1, 5, 1]),
        "n": np.array([39, 21, 62, 0, 64, 101, -2, -1, -9]),
    }
    assert compiled(one_node("Pow", feed))(feed)[0].tolist() == [3**39, -(7**21), 2**62, 1, 0, -1, 1, 0, 1]


def test_three_dynamic_operands_broadcast_anew_in_each_call():
    example = {"condition": normal(1, 1) > 0, "a": normal(1, 1), "b": normal(1)}
    model = compiled(one_node("Where", example, dynamic=True))
    for shapes in [
        ((3, 19), (3, 19), (19,)),
        ((3, 1), (1, 19), (1,)),
        ((1, 1), (2, 1), (5,)),
        ((0, 1), (1, 4), (4,)),
    ]:
        feed = {"condition": normal(*shapes[0]) > 0, "a": normal(*shapes[1], seed=1), "b": normal(*shapes[2])}
        assert_close(model(feed)[0], np.where(*feed.values()), 0, 0)
    with pytest.raises(
        tenfold.InvalidInput, match=r"node 'only' \(Where\): cannot broadcast .*: 3 and 2 differ"
    ):
        model({"condition": normal(3, 1) > 0, "a": normal(2, 1), "b": normal(1)})


@pytest.mark.parametrize(
    ("op", "feed", "message"),
    [
        ("Add", {"a": normal(2, 3), "b": normal(4)}, r"cannot broadcast \[2, 3\] with \[4\]: 3 and 4 differ"),
        ("Add", {"a": normal(2), "b": np.ones(2, np.int32)}, "operands of types float32 and int32 differ"),
        ("Exp", {"x": np.ones(2, np.int32)}, "expected floats, not int32"),
        ("Add", {"a": normal(2)}, "input 1 is missing"),
    ],
)
def test_bad_operands_are_named(op, feed, message):
    with pytest.raises(tenfold.InvalidModel, match=rf"^node 'only' \({op}\): {message}$"):
        tenfold.compile(one_node(op, feed))
