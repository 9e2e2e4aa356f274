"""What `tenfold.jit` keeps between calls, and what it sees of the world outside the function."""

import cProfile
import ctypes
import dataclasses
import functools
import io
import itertools
import logging
import operator
import os
import pdb
import profile
import random
import sys
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenfold
from formula_runs import assert_same
from tenfold import Unsupported

X = np.array([1.0, 2.0])
GAIN = 1.0
SETTINGS = types.ModuleType("settings")


def helper(x):
    return x * GAIN


def follows(function, *changes):
    """Each change alters NumPy's result, and the next call's. A call without one compiles nothing."""
    jitted = tenfold.jit(function)
    assert_same(jitted(X), expected := function(X))
    for change in changes:
        change()
        before, expected = expected, function(X)
        assert not np.array_equal(before, expected)
        assert_same(jitted(X), expected)
    count = jitted.compilations
    assert_same(jitted(X), expected)
    assert jitted.compilations == count


@pytest.mark.parametrize("function", [helper, lambda x: helper(x) + 1, lambda x: tenfold.jit(helper)(x)])
def test_a_global(function, monkeypatch):
    follows(function, lambda: monkeypatch.setitem(globals(), "GAIN", 3.0))


def test_a_function_that_is_replaced_or_shadows_a_builtin(monkeypatch):
    follows(
        lambda x: abs(helper(x)),
        lambda: monkeypatch.setitem(globals(), "helper", lambda x: -2 * x),
        lambda: monkeypatch.setitem(globals(), "abs", np.positive),
    )


def test_a_module(monkeypatch):
    def function(x):
        from settings import offset

        return x * SETTINGS.gain + offset

    monkeypatch.setitem(sys.modules, "settings", SETTINGS)
    SETTINGS.gain = SETTINGS.offset = 1
    follows(function, lambda: setattr(SETTINGS, "gain", 2), lambda: setattr(SETTINGS, "offset", 2))


def test_a_function_is_traced_again_only_after_a_change(capsys):
    class Model:
        @functools.cached_property
        def weights(self):
            return np.ones(2)

        @tenfold.jit
        def predict(self, x, name):
            print("traced")
            with np.errstate(all="ignore"):
                return x * getattr(self, name) * getattr(SETTINGS, name)

    model, SETTINGS.weights = Model(), 1
    for _ in range(2):  # The first call fills the property, which is a change.
        model.predict(X, "weights")
    capsys.readouterr()
    assert_same(model.predict(X, "weights"), X)
    assert not capsys.readouterr().out and Model.predict.compilations == 1
    SETTINGS.weights = 2
    assert_same(model.predict(X, "weights"), 2 * X)


def test_a_closure_cell():
    gain = 1

    def change():
        nonlocal gain
        gain = 2.5

    follows(lambda x: x * gain, change)


def test_containers_defaults_and_partials():
    layers, default, bound = [{"gain": 2}], [1], np.ones(2)

    def function(scale, x, offset=default):
        for layer in layers:
            x = x * layer.get("gain", 1) + layer.get("bias", 0)
        return x * scale + offset[0]

    follows(
        functools.partial(function, bound),
        lambda: layers[0].update(gain=3),
        lambda: layers[0].update(bias=1),
        lambda: layers.append({"gain": 2}),
        lambda: default.insert(0, 5),
        lambda: bound.fill(2),
    )


def test_attributes():
    @dataclasses.dataclass(slots=True)
    class Inner:
        bias: float = 0.0

    class Base:
        rate = 1.0

    class Model(Base):
        def __init__(self):
            self.inner, self._gain, self.weight0 = Inner(), 1, 1

        @property
        def gain(self):
            return self._gain

        def __call__(self, x):
            return x * self.rate * self.gain * getattr(self, f"weight{len(x) - 2}") + self.inner.bias

    model = Model()
    follows(
        model,
        lambda: setattr(Base, "rate", 2.0),
        lambda: setattr(Model, "rate", 3.0),
        lambda: setattr(model, "rate", 4.0),
        lambda: setattr(model, "_gain", 2),
        lambda: setattr(model, "weight0", 2),
        lambda: setattr(model.inner, "bias", 1.0),
        lambda: setattr(model, "inner", Inner(2.0)),
    )


def test_a_method_sees_its_own_object_and_only_what_it_names():
    class Model:
        rate, steps = 1.0, 0

        @tenfold.jit
        def predict(self, x):
            return x * getattr(self, "rate", None)

    one, other = Model(), Model()
    other.rate = 2.0
    for _ in range(3):
        assert_same([one.predict(X), other.predict(X)], [X, 2 * X])
        one.steps += 1
    assert Model.predict.compilations == 2


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda w: np.tile(w, 2)[:, ::2]])
@pytest.mark.parametrize("use", [np.matmul, lambda x, w: x * w.sum(), lambda x, w: x @ (2 * w.T)])
def test_an_array_that_is_changed_in_place(layout, use):
    weights = layout(np.eye(2))
    follows(lambda x: use(x, weights), lambda: np.put(weights, 1, 5))


@pytest.mark.parametrize(
    "source",
    [
        lambda: lambda: np.random.rand(),
        lambda: np.random.default_rng(0).random,
        lambda: lambda: np.random.default_rng().random(),
        lambda: lambda: random.random(),
        lambda: lambda: time.perf_counter(),
        lambda: functools.partial(next, itertools.count()),
    ],
)
def test_what_differs_in_each_call_is_not_frozen(source):
    draw = source()
    jitted = tenfold.jit(lambda x: x * draw())
    assert len({jitted(X)[0] for _ in range(3)}) == 3


def test_a_side_effect_happens_once_in_each_call():
    calls = []
    jitted = tenfold.jit(lambda x: calls.append(len(x)) or -x)
    for _ in range(3):
        assert_same(jitted(X), -X)
    assert calls == [2, 2, 2] and jitted.compilations == 1


def test_a_traced_value_cannot_be_kept():
    class Box:
        def __init__(self, value):
            self.value = value

    kept = []
    for function in (lambda x: Box(x + 1), lambda x: kept.append(x.shape[0]), lambda x: lambda: x):
        with pytest.raises(Unsupported, match="keeps a traced value"):
            tenfold.jit(function)(X)
    with pytest.raises(Unsupported, match="kept from another call"):
        tenfold.jit(lambda x: x * kept[0])(np.ones(3))


def test_fixed_arguments_that_are_equal_but_differ():
    @dataclasses.dataclass(frozen=True)
    class Options:
        gain: float

    jitted, x = tenfold.jit(lambda x, options: x * options.gain), np.array([True])
    for gain in (1, True, 1.0, 1):
        assert_same(jitted(x, Options(gain)), x * gain)
    assert jitted.compilations == 3


def test_only_the_variants_used_last_are_kept():
    jitted = tenfold.jit(lambda x, n: x + n)
    for n in range(40):
        assert_same([jitted(X, 0), jitted(X, n)], [X, X + n])
        if n == 32:
            descriptors = len(os.listdir("/proc/self/fd"))
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert jitted.compilations == 40
    jitted(X, 1)
    assert jitted.compilations == 41


def test_a_profiler_keeps_running():
    assert_same(profile.Profile().runcall(tenfold.jit(helper), X), X)
    with cProfile.Profile() as profiler:
        tenfold.jit(lambda x: x + 1)(X)
        helper(X)
    assert helper.__code__ in [entry.code for entry in profiler.getstats()]


def test_a_debugger_may_look_at_traced_values():
    def function(x):
        debugger.set_trace()
        y = 2 * x
        return y + 1

    commands = io.StringIO("next\np y, len(y)\np y.tolist()\ncontinue\n")
    debugger = pdb.Pdb(stdin=commands, stdout=io.StringIO(), nosigint=True, readrc=False)
    assert_same(tenfold.jit(function)(X), 2 * X + 1)
    assert "cannot trace ndarray.tolist" in debugger.stdout.getvalue()


def test_messages_fix_no_size_and_cause_no_trace(capsys, caplog):
    def function(x):
        print(f"{x.shape} {x.sum():.1f}", x, type(x))
        sys.stderr.write("traced")
        logging.getLogger().warning("%d rows", x.shape[0])
        logging.getLogger().warning("%s and %.1f", x, x.sum())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return 2 * x

    jitted = tenfold.jit(function)
    for x in (X, X, np.ones(5)):
        assert_same(jitted(x), 2 * x)
    printed = capsys.readouterr()
    assert printed.out.startswith("(2,) <traced ") and printed.err == "traced"
    assert caplog.messages[0] == "2 rows" and len(caplog.messages) == 2


def test_text_that_is_used_fixes_its_size():
    def error(x):
        return x * int(f"{x.shape[0]}")

    jitted = tenfold.jit(lambda x: error(x))
    assert_same([jitted(X), jitted(X[:1])], [2 * X, X[:1]])


@pytest.mark.parametrize("size", [None, 4])
def test_what_a_cache_holds(size):
    source = [1.0]

    @functools.lru_cache(size)
    def weights():
        return np.full(2, source[0])

    weights()
    follows(
        lambda x: x * weights(),
        lambda: weights().fill(2),
        lambda: (source.insert(0, 3.0), weights.cache_clear(), weights()),
    )


def test_sizes_as_keys_of_a_cache():
    window = functools.cache(lambda size: np.arange(size) / size)

    def function(x):
        return x * window(x.shape[1])[:, None] * window(x.shape[2])

    jitted = tenfold.jit(function)
    for shape in [(1, 2, 3), (5, 2, 3), (5, 4, 3)]:
        assert_same(jitted(np.ones(shape)), function(np.ones(shape)))
    assert jitted.compilations == 2


def test_a_size_as_a_key_repeats_no_side_effect():
    calls = []
    assert_same(tenfold.jit(lambda x: calls.append(1) or x * {2: 7}[x.shape[0]])(X), 7 * X)
    assert calls == [1]


def test_attributes_that_are_read_indirectly():
    @dataclasses.dataclass
    class Options:
        gain: int

    def matches(x):
        match options:
            case Options(gain):
                return x * gain

    def change():
        options.gain += 1

    options, getter = Options(1), operator.attrgetter("gain")
    follows(matches, change)
    follows(lambda x: x * getter(options), change)
    follows(lambda x: x * int("{.gain}".format(options)), change)  # noqa: UP032


def test_other_holders_of_state():
    def function(x):
        return x * sum(values) * cell.value * getattr(function, "gain", 1) * getattr(package, "gain", 1)

    table, cell, package = {"a": 1}, ctypes.c_double(1), types.ModuleType("package")
    values, package.__path__ = table.values(), []
    follows(
        function,
        lambda: table.update(a=2),
        lambda: setattr(cell, "value", 2),
        lambda: setattr(function, "gain", 2),
        lambda: setattr(package, "gain", 2),
    )


def test_what_another_thread_reads(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        follows(
            lambda x: x * pool.submit(helper, 1).result(), lambda: monkeypatch.setitem(globals(), "GAIN", 3)
        )


def test_a_method_of_a_dataclass_with_a_flag():
    @dataclasses.dataclass
    class Model:
        is_training: bool

        @tenfold.jit
        def predict(self, x):
            return 2 * x if self.is_training else x

    model = Model(False)
    for model.is_training in (True, False) * 3:
        assert_same(model.predict(X), 2 * X if model.is_training else X)
    assert Model.predict.compilations == 2


def test_a_side_effect_that_was_undone_happens_again():
    state = types.SimpleNamespace(is_used=False)
    jitted = tenfold.jit(lambda x: setattr(state, "is_used", True) or x)
    for _ in range(2):
        state.is_used = False
        jitted(X)
        assert state.is_used
