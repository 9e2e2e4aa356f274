"""Random NumPy functions under `tenfold.jit`, against NumPy, on two sets of sizes each.

TENFOLD_TEST_SCALE=20 runs twenty times as many seeds, and TENFOLD_TEST_SEED=7 one alone.
"""

import os
import random
import re

import numpy as np
import pytest

import tenfold

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

ONLY, SCALE = os.environ.get("TENFOLD_TEST_SEED"), int(os.environ.get("TENFOLD_TEST_SCALE", "1"))
SEEDS = [int(ONLY)] if ONLY else range(20 * SCALE)
STATEMENTS = 12


def each(text):
    return re.split(r"\s*[;\n]\s*", text.strip())


TYPES = each("bool; int8; uint8; int16; uint16; int32; uint32; int64; uint64; float16; float32; float64")

# In a template, A is an array or a NumPy scalar, V is also a Python number, and W is an array to write to.
WORDS = {
    "FINITE": ["np.nan_to_num(V, posinf=3, neginf=-3)"],  # A BLAS may skip a product by 0, and lose a NaN.
    "TYPE": [repr(name) for name in TYPES],
    "INT": each("0; 1; 1; 2; -1; -2; 3; np.int64(1); SIZE; (SIZE - 1); (-(SIZE // 2))"),
    "SIZE": each("a.shape[0]; a.shape[-1]; b.size; len(b)"),
    "NUMBER": each("True; 0; 1; 2; -1; 3; 70; 300; 2**63; 0.5; -2.0; f; f; SIZE; (SIZE > 2); (SIZE * 100)"),
    "AXIS": each("0; -1; 1; None"),
    "AXES": each("AXIS; AXIS; AXIS; (0, 1); ()"),
    "BOOL": each("True; False"),
    "PART": each(":; INT:; :INT; INT:INT; ::-1; ::2; INT::-2; INT; INT; None; ...; A.argmax(); i; [0, -1]"),
    "KEY": each("PART; PART; PART, PART; PART, PART; PART, PART, PART; A > 0; (); A.flatten()"),
    "OP": each("+; -; *; //; %; &; |; ^; <<; >>"),
    "TEST": each("==; !=; <; <=; >; >="),
    "UNARY": each("""negative; abs; sign; square; floor; ceil; trunc; rint; invert; isnan; isinf; isfinite
        logical_not; positive; fabs"""),
    "BINARY": each("maximum; minimum; fmax; fmin; fmod; logical_and; logical_or; logical_xor; add; less"),
    "REDUCE": each("sum; max; min; ptp; argmax; argmin; any; all; count_nonzero; nansum"),
    "CURVE": each("sqrt; exp; expm1; log; log1p; log2; sin; cos; tanh; arctan; arcsinh; exp2; reciprocal"),
    "SCATTER": each("add; multiply; maximum; minimum"),
}
# On the small multiples of 1/16 that are passed on, these round nothing.
EXACT = each("""
    V OP V; V OP V; V OP V; V TEST V; V TEST V; NUMBER OP NUMBER; -V; abs(V); ~V; divmod(V, V)[1]
    np.UNARY(V); np.BINARY(V, V); np.BINARY(V, V); np.add.outer(V, V); np.maximum.reduce(A)
    A[KEY]; A[KEY]; A[KEY]; A[KEY]; A.copy(); A.copy(); np.copy(V); A.astype(TYPE); A.astype(TYPE)
    np.REDUCE(V, AXES); np.REDUCE(A, AXES, keepdims=BOOL); A.sum(AXIS, TYPE); np.cumsum(V, AXIS)
    np.where(V, V, V); np.clip(V, V, V); A.clip(V); A.clip(max=V); np.round(V); np.nan_to_num(V, posinf=3)
    A.T; A.ravel(); A.flatten(); A.reshape(INT, -1); np.squeeze(V); A.squeeze(AXIS); np.flip(V, AXES)
    np.expand_dims(V, INT); np.moveaxis(A, 0, INT); np.swapaxes(A, 0, -1); np.atleast_2d(V)
    np.broadcast_to(V, (2, SIZE)); np.roll(V, INT, AXIS); np.tile(V, INT); np.repeat(V, INT, AXIS)
    np.concatenate([A, A], AXIS); np.stack([V, V], -1); np.hstack([V, V]); np.vstack([V, V])
    np.column_stack([A, A]); np.split(A, INT)[0]; np.split(A, [INT], -1)[1]; np.meshgrid(V, V)[0]
    np.pad(A, INT); np.pad(A, 2, constant_values=NUMBER); np.pad(A, (INT, 1), 'edge')
    np.pad(A, INT, 'reflect'); np.pad(A, INT, 'wrap'); np.tril(A, INT); np.triu(A, INT); np.diag(A, INT)
    np.diagonal(A, INT); np.trace(A); np.diff(A, INT); np.sort(A, AXIS); np.argsort(A, AXIS, kind='stable')
    np.take(V, i, AXIS); np.take(A, INT); np.take_along_axis(A, A.argmax(0, keepdims=True), 0)
    np.bincount(abs(i), minlength=INT); np.bincount(np.hstack([abs(i), 1]), np.hstack([A, 1]))
    np.isclose(V, V); np.nonzero(V)[0]
    np.zeros_like(V); np.ones_like(A, TYPE); np.full_like(A, NUMBER); np.full(INT, V, like=a)
    np.arange(INT, INT, like=a); np.arange(0, 2, f, like=a); np.eye(SIZE, k=INT, like=a)
    np.lib.stride_tricks.sliding_window_view(A, INT, 0); np.einsum('...i->i...', A)
    isinstance(V, np.ndarray); np.isscalar(V); isinstance(V, float); np.ndim(V); [1] * INT == [1]
""")
ROUNDED = each("""
    V / V; V ** V; V ** V; NUMBER ** INT; np.CURVE(V); np.hypot(V, V); np.logaddexp(V, V); np.round(V, 1)
    np.mean(V, AXES); np.var(V, AXES); A.std(AXIS, ddof=INT); np.nanmean(V, AXIS); np.prod(V, AXES)
    np.cumprod(A, AXIS); np.linalg.norm(A, axis=AXIS); np.linalg.norm(A, np.inf, 0); A @ A; A @ A.T
    np.dot(FINITE, FINITE); np.outer(V, V); np.tensordot(A, A, 1); np.einsum('...i,...i', A, A)
""")
WRITES = each("""
    W[KEY] = V; W[KEY] = V; W[KEY] = V; W[KEY] OP= V; W OP= V; W[INT][PART] = NUMBER; W[::-1] = W
    np.SCATTER.at(W, i, V); np.add(V, V, out=W)
""")

# The refusals that may stand where NumPy has an answer.
REFUSALS = "|".join(
    each("""
    cannot write to an argument; reshaped or transposed; does not fit in
    power above 63; reciprocal of the integer 0; is complex, or too large; a size that comes from data
    a branch on the value; cannot trace np.\\w+.at of; cannot trace a sum or product in bool
    cannot trace an index of the type bool; a mask with no axes
    the axes labelled 'i' have sizes (1 and|\\d+ and 1); a frame's length and step must be positive
    cannot write to an ordinary array; cannot trace np.copyto; cannot have size -
    cannot broadcast .* to .*: 0 and \\d+ differ
    """)
)


class Program:
    """Statements, which NumPy has run on each set of arguments."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        types = [self.random.choice(TYPES) for _ in range(4)]
        self.calls = [self._arguments(types, *self.random.sample(range(1, 6), 2)) for _ in range(2)]
        if self.random.random() < 0.2:
            self.calls[1] = self._arguments(types, *self.random.sample(range(3), 2))
        self.lines = ["w = a.copy()"]
        self.arrays, self.numbers, self.writable = ["a", "b", "c", "s", "w"], [], ["w"]
        self.failing = None  # A last statement on which NumPy raises.
        while len(self.lines) < STATEMENTS:
            self._add_statement()

    def _arguments(self, types, rows, columns):
        shapes = [(rows, columns), (columns,), (rows, 1), ()]
        a, b, c, s = map(self._array, types, shapes)
        places = np.array([self.random.randint(-1, 0) for _ in range(columns)], "int32")
        return np.asfortranarray(a), b[::-1], c, s[()], places, self.random.choice([0.25, -1.5, 2.0])

    def _array(self, dtype, shape):
        if dtype.startswith("float"):
            values = [n / 4 for n in range(-12, 13)] + [300, np.nan, np.inf, -np.inf]
        else:
            ends = [] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
            values = [*range(0 if dtype[0] in "bu" else -3, 4)] * 2 + ends
        return np.array(self.random.choices(values, k=int(np.prod(shape))), dtype).reshape(shape)

    def _fill(self, template):
        words = WORDS | {"A": self.arrays, "W": self.writable}
        words["V"] = [*self.arrays, *self.numbers, *["(NUMBER)"] * (len(self.arrays) // 3)]
        pattern = rf"(?<![.\w])[AVW]\b|\b({'|'.join(WORDS)})\b"
        return re.sub(pattern, lambda word: self._fill(self.random.choice(words[word[0]])), template)

    def _add_statement(self):
        kind = self.random.choices([EXACT, ROUNDED, WRITES], [6, 2, 3])[0]
        name, text = f"v{len(self.lines)}", self._fill(self.random.choice(kind))
        line = text if kind is WRITES else f"{name} = {text}"
        function = function_of([*self.lines, line])
        try:
            results = [function(*map(read_only, arguments)) for arguments in self.calls]
        except Exception:
            self.failing = [*self.lines, line]
            return
        reusable = ["w", *self.writable, *([name] if kind is EXACT else [])]
        if not all(is_plain(result[variable]) for result in results for variable in reusable):
            if kind is WRITES:
                return
            kind = ROUNDED
        if any(np.size(value) > 2000 for result in results for value in result.values()):
            return
        self.lines.append(line)
        if kind is EXACT:
            value = results[0][name]
            (self.arrays if isinstance(value, np.ndarray | np.generic) else self.numbers).append(name)
            if isinstance(value, np.ndarray) and value.flags.writeable:
                self.writable.append(name)


def read_only(value):
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def is_plain(value):
    """Whether sums and products of it are exact, so that no rounding can decide a later comparison."""
    x = np.asarray(value)
    if x.dtype.kind != "f":
        return x.dtype.kind in "biu"
    finite = x[np.isfinite(x)].astype("float64")
    return bool(np.all((abs(finite) <= 300) & (finite * 16 % 1 == 0)))


def source_of(lines):
    names = ["w", *(line.split()[0] for line in lines if re.match(r"v\d+ = ", line))]
    result = f"return dict({', '.join(f'{name}={name}' for name in names)})"
    return "\n    ".join(["def function(a, b, c, s, i, f):", *lines, result])


def function_of(lines):
    space = {"np": np}
    exec(source_of(lines), space)
    return space["function"]


def assert_alike(actual, expected, context):
    assert type(actual) is type(expected) or actual.dtype == expected.dtype, context
    assert isinstance(actual, np.ndarray) == isinstance(expected, np.ndarray), context
    dtype = np.asarray(expected).dtype
    if dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, context, strict=True)
        return
    tolerance = 16 * float(np.finfo(dtype).eps)
    largest = float(np.max(np.abs(expected), initial=1, where=np.isfinite(expected)))
    np.testing.assert_allclose(actual, expected, 0, tolerance * largest, err_msg=context, strict=True)


def compare(lines, calls):
    """Fails unless each call gives NumPy's answer, or raises where NumPy does."""
    function = function_of(lines)
    jitted = tenfold.jit(function)
    for arguments in calls:
        context = f"{source_of(lines)}\non {arguments}"
        try:
            expected = function(*map(read_only, arguments))
        except Exception as error:
            with pytest.raises((tenfold.Error, type(error))):
                jitted(*arguments)
                pytest.fail(f"NumPy raises {error!r} in\n{context}")
            continue
        actual = jitted(*arguments)
        for name in expected:
            assert_alike(actual[name], expected[name], f"{name} of\n{context}")


def compare_up_to_a_refusal(lines, calls):
    while True:
        try:
            return compare(lines, calls)
        except tenfold.Error as error:
            assert re.search(REFUSALS, str(error)), f"{error}\n{source_of(lines)}\non {calls}"
            line = re.match(r"<string>:(\d+)", str(error))
            lines = lines[: min(int(line[1]) - 2 if line else len(lines), len(lines) - 1)]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_function(seed):
    program = Program(seed)
    compare_up_to_a_refusal(program.lines, program.calls)
    if program.failing:
        compare_up_to_a_refusal(program.failing, program.calls)
