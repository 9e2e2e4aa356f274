"""`tenfold.jit` against the same function in NumPy."""

import collections
import itertools

import numpy as np
import pytest

import tenfold
from bench import function_workloads
from formula_runs import assert_same, floats, rng, whole
from tenfold import InvalidInput, InvalidModel, Unsupported
from tenfold.tracing import ufuncs


def same_as_numpy(function, *arguments):
    assert_same(tenfold.jit(function)(*arguments), function(*arguments), 1e-4)


@pytest.mark.parametrize("function", function_workloads.workloads(2), ids=lambda function: function.__name__)
def test_typical_functions_compile_once_for_all_sizes(function):
    jitted = tenfold.jit(function)
    for size in (37, 2):
        arguments = function_workloads.workloads(size)[function]
        assert_same(jitted(*arguments), function(*arguments), 1e-3)
    assert jitted.compilations == 1


@pytest.mark.parametrize(
    "types", ["float32 float64", "int8 uint8", "int32 float32", "bool int16", "bool bool"]
)
def test_promotion(types):
    def function(a, b, scale):
        arithmetic = [
            a + b,
            a * b,
            a / b,
            a + 1,
            a * 0.5,
            a * scale,
            a * np.float32(2),
            a / a.shape[0],
            a // 2,
        ]
        reductions = [
            a.sum(),
            b.sum(0),
            a.mean(),
            a.var(ddof=1),
            a.max(),
            a.any(),
            np.cumsum(b),
            a * np.ones(3),
        ]
        others = [np.sqrt(b), np.floor(a), abs(a), a == b, a < 300, np.where(a, b, 1), np.where(b, 1.0, 0)]
        return [*arithmetic, *reductions, *others, np.logical_and(a, b), np.stack([a, b]), np.maximum(a, b)]

    a, b = (np.array(x).astype(t) for x, t in zip([[100, 0, -3], [100, 4, 1]], types.split(), strict=True))
    assert_same(tenfold.jit(function)(a, b, 0.25), function(a, b, 0.25), 1e-3)


def test_functions():
    def function(x, y, ids):
        return [
            *(x @ y, np.dot(x[0], y), np.outer(x[0], y[0]), np.einsum("ij,jk->ki", x, y)),
            *(
                x.reshape(-1, 2),
                x.T.ravel(),
                np.moveaxis(x[None], 0, -1),
                x[:, None].squeeze(1),
                np.flip(x, 1),
            ),
            *(
                np.concatenate([x, y.T]),
                np.tile(x, 2),
                np.roll(x, (1, -7), (0, 1)),
                np.roll(x, 2),
                np.diff(x, 2),
            ),
            *(np.pad(x, ((1, 0), (0, 2)), constant_values=3), np.pad(x, 1, "edge"), np.triu(x, 1)),
            *(
                x[ids],
                x[:, ids],
                x[ids, ids],
                x[-1, 1],
                x[::-2, 1:],
                x[x.shape[0] // 2 :],
                x.take(ids),
                x[x > 0],
                np.sort(x, 0),
                np.argsort(x),
            ),
            *(np.linalg.norm(x), np.linalg.norm(x, 1, axis=0), x.std(1, keepdims=True), np.add.reduce(x)),
            *(x.argmin(), x.clip(0), np.round(x, 1), np.logaddexp(x, 1), np.log2(abs(x)), np.exp2(x), x**3),
            *(
                np.isfinite(x),
                np.count_nonzero(x > 0, axis=1),
                np.full_like(x, 2),
                x.astype("int8"),
                np.eye(2),
            ),
        ]

    same_as_numpy(function, floats(4, 6), floats(6, 3), rng.integers(-3, 3, 5))


def more_functions(x, y, ids):
    counts, peaks = np.zeros_like(x), np.zeros(4, like=x) - np.full(4, 9.0, like=x)
    np.add.at(counts, ids, x[0])
    np.maximum.at(peaks, ids, y[:5, 0])
    masked, holes = x.copy(), np.where(x > 1, np.inf, np.where(x < 0, np.nan, x))
    masked[x > 0] += 1
    masked[ids[:2], 1:] = x[None, :2, 1:]
    return [
        *(np.ones_like(x[x > 0]), x.sum() / x[x < 0].size, *divmod(x, 2), (x > 0) ** 2, np.round(x > 0)),
        *(counts, peaks, masked, np.bincount(ids), np.bincount(ids, y[:5, 0], minlength=9)),
        *(np.hstack([x, x]), np.hstack([ids, 1]), np.vstack([x, x[0]]), np.column_stack([x, x[:, 0]])),
        *(*np.split(x, 2, axis=1), *np.split(x, [1, -1]), x.repeat(2, 1), np.concatenate([x, y], None)),
        *(np.diag(x, 1), np.diag(ids, -1), np.diag(ids, 2), x.trace(), x.mT, np.atleast_2d(ids)),
        *(np.tensordot(x, y, 1), np.tensordot(x, y, (1, 0)), np.dot(x, np.stack([y, y])), np.ptp(x, 0)),
        *(np.nansum(holes, 0), np.nanmean(holes), np.nan_to_num(holes, posinf=5), np.isclose(holes, x)),
        *(
            np.subtract.outer(ids, x[0]),
            *np.where(x > 0),
            np.lib.stride_tricks.sliding_window_view(x, (2, 3)),
        ),
        *(x[np.arange(x.shape[0], like=x), ids[:4]], np.eye(x.shape[0], like=x), np.ones(x.shape, like=x)),
    ]


def test_more_functions_at_any_size():
    jitted = tenfold.jit(more_functions)
    for columns in (6, 8):
        arguments = floats(4, columns), floats(columns, 3), np.array([3, 0, 1, 0, 0])
        assert_same(jitted(*arguments), more_functions(*arguments), 1e-4)
    assert jitted.compilations == 1


TYPES = ["bool", "uint8", "int8", "int64", "uint64", "float32", "float64"]


def extremes(dtype):
    values = [0, 1, 3, -2, 100, 0.5, -0.0, np.inf, -np.inf, np.nan]
    return np.array(values, dtype) if dtype.startswith("float") else np.array(values[:5]).astype(dtype)


@pytest.mark.parametrize("name", sorted(name for name in ufuncs._TABLE if hasattr(np, name)))
def test_each_ufunc_on_mixed_types(name):
    """Through the interpreter, which is quicker for so many small graphs."""
    ufunc, arrays = getattr(np, name), list(map(extremes, TYPES))
    partners = (
        [[]] if ufunc.nin == 1 else [[True], [2], [1.5], *([b[None]] for b in arrays[::2] + arrays[5:6])]
    )
    for a, rest in itertools.product(arrays, partners):
        arguments = [a[:, None], *rest]
        if name == "power" and np.ndim(rest[0]) and rest[0].dtype.kind in "iu":
            arguments[1] = rest[0][:, :3]  # Integers to a power above 63 are a documented difference.
        if name == "reciprocal" and a.dtype.kind != "f":
            arguments[0] = a[1:]  # NumPy leaves 1 / 0 in integers to the processor.
        try:
            with np.errstate(all="ignore"):
                expected = ufunc(*arguments)
        except (TypeError, ValueError):
            continue
        graph = tenfold.jit(lambda a, *rest: ufunc(a, *rest)).graph(*arguments)
        feed = dict(zip([x.name for x in graph.inputs], map(np.asarray, arguments), strict=False))
        (actual,) = tenfold.interpret(graph, feed).values()
        tolerance = 2e-3 if expected.dtype == "float16" else 1e-5
        np.testing.assert_allclose(actual, expected, tolerance, 1e-30, err_msg=repr(arguments), strict=True)


def test_writes_and_views():
    def function(x, ids):
        out = np.zeros_like(x)
        row, alias = out[1], out
        out[1:-1, ::2] = x[2:, ::2]
        out[-1] += x[0]
        row[1:] *= 2
        before = row.copy()
        out[:, -1] = 7
        alias += 1
        out[out < 0] = -1
        out[ids, 0] = x[ids, 1]
        out[::-2, None, 1] = 9
        out[0, 0] = out[1, 1]
        return out, row, before

    same_as_numpy(function, whole(5, 6), np.array([3, 0]))


def test_what_makes_it_compile_again():
    @tenfold.jit(threads=1)
    def scaled(x, y, scale=1.0, *, axis=0):
        return (x + y).sum(axis) * scale

    for x, y, scale in [
        (floats(3, 4), floats(4), 2.0),
        (floats(5, 1), floats(7), 3.0),
        (floats(0, 2), floats(1), 1.0),
    ]:
        assert_same(scaled(x, y, scale), (x + y).sum(0) * scale, 1e-5)
    assert scaled.compilations == 1
    with pytest.raises(InvalidInput, match=r"test_jit.py:\d+: .*broadcast"):
        scaled(floats(3, 4), floats(3), 1.0)
    scaled(floats(3, 4, dtype="float64"), floats(4), 1.0)
    assert scaled(floats(3, 4), floats(4), 1.0, axis=1).shape == (3,)
    assert scaled.compilations == 3


def test_a_size_that_is_needed_as_an_integer_is_fixed():
    def function(x):
        return (
            sum(x[:, j] * j for j in range(x.shape[1])) if x.shape[1] > 1 else x[:, 0] + np.zeros(x.shape[1])
        )

    jitted = tenfold.jit(function)
    for x in (whole(5, 3), whole(9, 3), whole(5, 1), whole(2, 3)):
        assert_same(jitted(x), function(x))
    assert jitted.compilations == 2


def test_results_keep_their_structure():
    pair, negate = collections.namedtuple("pair", "total rest"), tenfold.jit(lambda x: -x)
    result = tenfold.jit(lambda x: {"a": pair(x.sum(), [negate(x), None, "text"])})(x=np.ones(2, "f"))
    assert type(result["a"].total) is np.float32 and result["a"].total == 2
    assert result["a"].rest[0].tolist() == [-1, -1] and result["a"].rest[1:] == [None, "text"]


def branches(x):
    return x if x.sum() > 0 else -x


def writes_its_argument(x):
    x[1:] += 1


def writes_a_transpose(x):
    (x + 1).T[0] = 1


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (branches, Unsupported, "a branch on the value"),
        (writes_its_argument, Unsupported, "cannot write to an argument"),
        (writes_a_transpose, Unsupported, "transposed"),
        (lambda x: np.asarray(x), Unsupported, "its conversion"),
        (lambda x: np.linalg.inv(x), Unsupported, "cannot trace np.linalg.inv"),
        (lambda x: np.gcd(x, x), Unsupported, "cannot trace np.gcd"),
        (lambda x: x.sum(initial=1), Unsupported, "initial"),
        (lambda x: np.add(x, 1, where=x > 0), Unsupported, "with where"),
        (lambda x: len(x[x > 0]), Unsupported, "a size that comes from data"),
        (lambda x: x.reshape(-1, order="F"), Unsupported, "order"),
        (lambda x: x.tolist(), Unsupported, "ndarray.tolist"),
        (lambda x: x << 1, InvalidModel, "left_shift"),
    ],
)
def test_what_cannot_be_traced_points_at_the_line(function, error, message):
    line = function.__code__.co_firstlineno + (function.__name__ != "<lambda>")
    with pytest.raises(error, match=f"test_jit.py:{line}: .*{message}"):
        tenfold.jit(function)(floats(2, 2))
