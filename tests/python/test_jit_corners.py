"""`tenfold.jit` gives NumPy's answer or refuses, also where the library's operators have other rules."""

import collections
import copy
import dataclasses
import numbers
import pickle
import types

import numpy as np
import pytest

import tenfold
from formula_runs import assert_same
from tenfold import InvalidInput, Unsupported

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::PendingDeprecationWarning")

X = np.array([[4.0, 1.0], [3.0, 2.0], [6.0, 5.0]])


def same_as_numpy(function, *arguments, tolerance=0.0):
    actual, expected = tenfold.jit(function)(*arguments), function(*arguments)
    assert_same(actual, expected, tolerance)
    assert list(map(type, actual)) == list(map(type, expected))


def test_a_float_argument_is_a_float64():
    def function(x, step):
        alone = [np.round(step, 3), np.tile(step, 3), np.clip(step, 0, 1), np.take(step, 0), np.nansum(step)]
        return [np.arange(0, 1, step, like=x), np.meshgrid(step, x[0])[0], step * 3, *alone]

    same_as_numpy(function, X, 0.1, tolerance=1e-15)


def test_tests_of_types():
    def function(x, gain, scalar):
        values = [x, x.sum(), x[0, 0, ...], x.shape[0], x.shape[0] > 1, gain, scalar]
        kinds = [np.ndarray, np.generic, np.float32, int, bool, float, numbers.Number]
        tests = [np.isscalar, np.iterable, lambda value: hasattr(value, "shape")]
        return [isinstance(v, k) for v in values for k in kinds] + [t(v) for v in values for t in tests]

    same_as_numpy(function, X, 3.0, np.float32(1))


def test_sizes_are_python_ints():
    def function(x):
        n, m = x.shape
        powers = [2**-n, 10 ** (m - n), n**-1, n**0.5, float(10 ** (n * 9)), float(1 << n * 30)]
        return [*powers, (n > 1) + (m > 1), len([0] * n), {3: 7}[n], len(f"{n:04} {x.shape}"), n == "auto"]

    same_as_numpy(function, X, tolerance=1e-15)


def test_an_integer_scalar_picks_a_view():
    def function(x):
        y, best = x.copy(), x[:, 0].argmax()
        row, copied = y[best], y[np.copy(best)]
        row += 1
        copied += 10
        y[best - 3][1] = -1
        return y, row, copied, x[-(x.shape[0] // 2), best - 3]

    same_as_numpy(function, X)


def test_an_array_with_no_axes_is_not_a_scalar():
    def function(x, zero):
        array, scalar = np.zeros_like(zero), x.sum()
        aliases, copied = (array, scalar), copy.copy(array)
        array += 1
        scalar += 1
        return *aliases, copied, zero

    same_as_numpy(function, X, np.array(0.0))


def test_other_forms_of_arguments():
    def function(x, bytes):
        return [
            *(np.sort(x, axis=None), np.argsort(x, kind="stable"), *np.split(x, np.int64(3)), *divmod(7, x)),
            *(np.clip(bytes, -1, 300), np.clip(bytes, 1, x.size * 100), x.sum(x.shape[1] - 1)),
            *(np.concatenate(x), np.arange(x.shape[0] / 2, like=x), np.tril(x[0]), x[0, 0].sum(0)),
        ]

    same_as_numpy(function, X, np.arange(7, dtype="uint8"))


def test_integers_compare_exactly():
    unsigned = np.array([0, 5, 2**53 + 1, 2**63], "uint64")
    signed = np.array([-1, 5, 2**53, 2**63 - 1])
    same_as_numpy(
        lambda u, i: [u > -1, u == i, i < u, i < 2**63, i > -(2**70), u > -u.size, u >= i[0]],
        unsigned,
        signed,
    )


def test_floats_that_do_not_fit_an_integer_type():
    values = np.array([-1.5, 300.7, -200, 7e4, 3e9, -3e9, 1e30, np.inf, -np.inf, np.nan] * 4)
    names = ["int8", "uint8", "int16", "uint16", "int32", "int64"]
    same_as_numpy(lambda x: [y.astype(name) for y in (x, x.astype("f")) for name in names], values)


def test_integers_to_high_powers():
    same_as_numpy(lambda x: [x**64, x**1001, (2 * x) ** (x + 70), (-1) ** (x + 70)], np.arange(-3, 4))


def test_float16_rounds_after_each_operation():
    same_as_numpy(lambda x: [x * x / x, x + 2048 - 2048], np.array([300, 0.5], "float16"))


def test_the_root_of_minus_infinity():
    same_as_numpy(lambda x, half: [x**0.5, x**half, x[0] ** 0.5, x[0] ** half], np.array([-np.inf, 4]), 0.5)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("factor", [0, 2])
def test_a_dot_with_one_zero_reads_no_nan(dtype, factor):
    def function(x, s):
        single = [np.dot(s, x), np.dot(x, s), np.dot(x[:, None], s[None]), np.dot(s[None, None], x[None])]
        return [*single, np.dot(s, x[:1]), np.dot(s, x[None, None]), np.dot(x[:, None], (s * x)[None, 1:])]

    same_as_numpy(function, np.array([np.nan, 1, 3], dtype), np.array(factor, dtype))


def test_protocols_and_builtins():
    def function(x):
        attributes = [hasattr(v, name) for v in (x, x.sum()) for name in ("tolist", "__iter__")]
        return [*attributes, pow(x.shape[0], 2, 5), x.__array_namespace__().sum(x), x.__class__.__name__]

    same_as_numpy(function, X)


def test_uses_of_type_that_no_tracer_misleads():
    def doubled(tree):
        if type(tree) in (list, tuple):
            return type(tree)(map(doubled, tree))
        if not isinstance(tree, np.ndarray):
            raise TypeError("not an array", type(tree))
        return 2 * tree

    same_as_numpy(lambda x: doubled([x, x[0]]), X)


def test_results_in_records():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Stats:
        mean: object

    def function(x):
        return Stats(x.mean(0)), types.SimpleNamespace(n=x.shape[0]), collections.OrderedDict(x=x), {1}

    jitted = tenfold.jit(function)
    first, second = jitted(X), jitted(X[:2])
    assert list(map(type, first)) == [Stats, types.SimpleNamespace, collections.OrderedDict, set]
    assert_same([first[0].mean, second[0].mean, first[2]["x"]], [X.mean(0), X[:2].mean(0), X], 1e-15)
    assert type(first[1].n) is int and (first[1].n, second[1].n) == (3, 2) and first[3] is not second[3]


def written(x, key, value=1):
    y = x.copy()
    y[key] = value
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: written(x, 3), "out of range"),
        (lambda x: written(x, (..., -3)), "out of range"),
        (lambda x: written(x, x.argmax()), "out of range"),
        (lambda x: written(x.astype("int8"), 0, x.size * 100), "does not fit in int8"),
        (lambda x: x.astype("int8") + x.size * 100, "does not fit in int8"),
        (lambda x: written(x, slice(0), x), "does not broadcast"),
        (lambda x: written(x, (0, 0), x[0]), "does not broadcast"),
        (lambda x: np.add(x[3:], x, out=x[3:].copy()), "broadcast"),
        (lambda x: x[3:].max(), "empty axis"),
        (lambda x: x[x > 9].min(), "empty axis"),
        (lambda x: np.ptp(x[:, 2:], 1), "empty axis"),
        (lambda x: 2 ** -x.astype(int), "negative powers"),
        (lambda x: x * (1 / (x.shape[0] - 3)), "division by zero"),
        (lambda x: np.pad(x, 2 - x.shape[0]), "negative"),
        (lambda x: np.tensordot(x[:, :1], x, 1), "differ in size"),
    ],
)
def test_a_call_fails_where_numpy_raises(function, message):
    with pytest.raises((IndexError, ValueError, ArithmeticError)):
        function(X)
    with pytest.raises(InvalidInput, match=rf"test_jit_corners.py:\d+: .*{message}"):
        tenfold.jit(function)(X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: (-x).astype("uint64"), "does not fit in uint64"),
        (lambda x: 3 ** (x.astype(int) + 64), "power above 63"),
        (lambda x: np.reciprocal(x.astype(int) - 1), "reciprocal"),
        (lambda x: x * (2 - x.shape[0]) ** 0.5, "complex"),
        (lambda x: np.bincount(x[3:, 0].astype(int), x[3:, 1], 2), "no weights"),
    ],
)
def test_a_call_fails_where_it_cannot_follow_numpy(function, message):
    with pytest.raises(InvalidInput, match=message):
        tenfold.jit(function)(X)


@pytest.mark.parametrize(("function", "message"), [(memoryview, "bytes-like"), (repr, "the text of")])
def test_what_only_a_real_array_can_give(function, message):
    with pytest.raises(Unsupported, match=message):
        tenfold.jit(function)(X)


def catches(x):
    try:
        return np.linalg.pinv(x)
    except Exception:
        return x


def writes_a_diagonal(x):
    np.einsum("ii->i", x[:2] + 1)[0] = 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * np.ma.masked_array([1.0, 100.0], [False, True]), "MaskedArray"),
        (lambda x: np.concatenate([x, np.matrix([[1.0, 2.0]])]), "matrix"),
        (lambda x: x if type(x) is np.ndarray else -x, r"type\(x\)"),
        (lambda x: type(x).__name__, r"type\(x\)"),
        (lambda x: type(x.shape[0]) is int, r"type\(x\)"),
        (lambda x: type(x.shape[0])(2.5), "cannot call the type"),
        (lambda x: pickle.dumps(x), "pickle"),
        (lambda x: f"{x.sum():.1f}", "outside print or logging"),
        (lambda x: x[: x.argmax()], "its conversion"),
        (lambda x: setattr(x.copy(), "flat", 0), "assignment to .flat"),
        (catches, "np.linalg.pinv"),
        (writes_a_diagonal, "transposed"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(Unsupported, match=rf"test_jit_corners.py:\d+: .*{message}"):
        tenfold.jit(function)(X)


def test_a_function_cannot_catch_its_floating_point_errors():
    def reciprocal(x, mode):
        try:
            with np.errstate(divide=mode):
                return 1 / x
        except FloatingPointError:
            return x

    assert tenfold.jit(reciprocal)(np.zeros(1), "ignore") == np.inf
    with pytest.raises(Unsupported, match="cannot trap floating-point errors"):
        tenfold.jit(reciprocal)(np.zeros(1), "raise")


@pytest.mark.parametrize("log", [np.log2, np.log10])
def test_a_logarithm_is_exact_at_the_powers_of_its_base(log):
    powers = (2.0 if log is np.log2 else 10.0) ** np.arange(16)
    np.testing.assert_array_equal(tenfold.jit(lambda x: log(x))(powers), np.arange(16))
