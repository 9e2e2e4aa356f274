"""What `tenfold.jit` keeps between calls, and what it sees of the world outside the function."""

import cProfile
import dataclasses
import functools
import itertools
import os
import random
import sys
import time
import types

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
    with cProfile.Profile() as profile:
        tenfold.jit(lambda x: x + 1)(X)
        helper(X)
    assert helper.__code__ in [entry.code for entry in profile.getstats()]
