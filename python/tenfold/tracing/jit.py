"""The decorator: which arguments become inputs, and when a function is traced again."""

import dataclasses
import functools
import gc
import hashlib
import inspect
import itertools
import re
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from tenfold import te
from tenfold.compiler import compile
from tenfold.errors import InvalidInput, Unsupported
from tenfold.graph import Graph
from tenfold.tracing.observer import Observer
from tenfold.tracing.results import Results
from tenfold.tracing.snapshot import Snapshot
from tenfold.tracing.trace import Trace, current
from tenfold.tracing.tracer import PLAIN_ARRAYS, Array, Number, Scalar
from tenfold.values import Expr

_MOST_VARIANTS = 32  # Each holds code, constants and a file descriptor.
_SOURCES = re.compile(r'"source": ?"[^"]*"')
_TRACER_NAMES = re.compile(r"(not |')(Array|Scalar|Number)\b")
_clock = itertools.count()


@dataclasses.dataclass(eq=False)
class _Variant:
    """One compilation. It serves the calls that have its `sizes`, for as long as its `snapshot` holds."""

    sizes: list[tuple[int, int, int]]  # An argument's position, one of its axes, and the size of that.
    inputs: list[int]  # Positions of arguments.
    snapshot: Snapshot
    build: Callable[[Sequence[Any]], Any]
    model: Any = None
    digest: bytes = b""  # Of its graph.
    last_use: int = 0

    def fits(self, values: tuple[Any, ...]) -> bool:
        return not self.sizes or all(values[at].shape[axis] == size for at, axis, size in self.sizes)

    def run(self, values: tuple[Any, ...]) -> Any:
        self.last_use = next(_clock)
        arrays = self.model(*[values[at] for at in self.inputs])
        return self.build(arrays if type(arrays) is tuple else (arrays,))


class Jitted:
    """See `tenfold.jit`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._options = options
        self._variants: dict[tuple[Any, ...], list[_Variant]] = {}
        self.compilations = 0  # How many times it has been compiled.

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current.get() is not None:
            return self._function(*args, **kwargs)
        values = (*args, *kwargs.values())
        key = (*map(_kind_of, values), *kwargs)
        try:
            variants = self._variants.get(key, ())
        except TypeError:
            raise InvalidInput("each argument must be a NumPy array, a number, or hashable") from None
        for variant in variants:
            if variant.fits(values) and variant.snapshot.holds():
                return variant.run(values)
        return self._compile(key, values, list(kwargs)).run(values)

    def graph(self, *args: Any, **kwargs: Any) -> Graph:
        """The graph that it compiles for arguments like these."""
        return _trace(self._function, (*args, *kwargs.values()), list(kwargs))[0]

    def _compile(self, key: tuple[Any, ...], values: tuple[Any, ...], keywords: list[str]) -> _Variant:
        graph, variant = _trace(self._function, values, keywords)
        variant.digest = _digest(graph)
        stale = [other for other in self._variants.get(key, ()) if other.fits(values)]
        stale.sort(key=lambda other: other.last_use, reverse=True)
        twins = [other for other in stale if other.digest == variant.digest]
        if twins:
            variant.model = twins[0].model
        else:
            variant.model = compile(graph, **self._options)
            self.compilations += 1
        others = [other for other in stale if other not in twins]
        self._keep(key, variant, dropped=twins + others[1:])  # One stays, for a flag that changes back.
        return variant

    def _keep(self, key: tuple[Any, ...], variant: _Variant, dropped: list[_Variant]) -> None:
        """Other threads may be reading the table, so it is replaced and never changed."""
        kept = [(k, v) for k, variants in self._variants.items() for v in variants if v not in dropped]
        kept.sort(key=lambda entry: entry[1].last_use, reverse=True)
        table = {key: [variant]}
        for its_key, other in kept[: _MOST_VARIANTS - 1]:
            table.setdefault(its_key, []).append(other)
        self._variants = table


def _digest(graph: Graph) -> bytes:
    """Without the sources of its nodes, some of which name the line that made the call."""
    return hashlib.sha256(_SOURCES.sub("", graph.to_json()).encode()).digest()


def _trace(
    function: Callable[..., Any], values: tuple[Any, ...], keywords: list[str]
) -> tuple[Graph, _Variant]:
    count = len(values) - len(keywords)
    names = _positional_names(function, count) + keywords

    def call() -> Results:
        arguments = [_argument(trace, value, name) for value, name in zip(values, names, strict=True)]
        with Observer(trace, snapshot):
            result = function(*arguments[:count], **dict(zip(keywords, arguments[count:], strict=True)))
        return Results(result)

    results, fixed = None, dict[str, int]()
    while results is None:
        snapshot = Snapshot()
        snapshot.add([function, *(value for value in values if not _is_input(value))])
        trace = Trace(snapshot.holds_but_for_caches, known=fixed)
        try:
            results = trace.run(call)
        except TypeError as error:  # Code in C sees what a tracer really is, and says so.
            if _TRACER_NAMES.search(str(error)):
                raise Unsupported(f"cannot trace this use of a traced value: {error}") from error
            raise
        fixed = fixed | trace.fixed
    _refuse_escapes(trace, function)

    # A function that changed what it reads must run again, even if that is changed back.
    snapshot.is_complete = results.is_reusable and snapshot.holds()
    inputs = [at for at, value in enumerate(values) if _is_input(value)]
    axes = [(at, axis, size) for at in inputs for axis, size in enumerate(np.shape(values[at]))]
    sizes = [(at, axis, size) for at, axis, size in axes if _dimension(names[at], axis) in fixed]
    return trace.graph(results.outputs), _Variant(sizes, inputs, snapshot, results.build)


def _argument(trace: Trace, value: Any, name: str) -> Any:
    """What the function gets for it."""
    if not _is_input(value):
        return value
    sizes = {_dimension(name, axis): size for axis, size in enumerate(np.shape(value))}
    trace.sizes |= {dimension: size for dimension, size in sizes.items() if dimension not in trace.known}
    shape = [trace.known.get(dimension, dimension) for dimension in sizes]
    trace.inputs.append(x := te.placeholder(shape, np.result_type(value), name))
    if type(value) is float:
        return Number(Expr(x[()]._raw, weak=True))
    return Scalar(x) if isinstance(value, np.generic) else Array(x, is_input=True)


def _dimension(name: str, axis: int) -> str:
    return f"{name}.shape[{axis}]"


def _refuse_escapes(trace: Trace, function: Callable[..., Any]) -> None:
    if trace.is_debugged:  # A debugger keeps the variables of the frames that it stopped in.
        return
    if any(tracer() is not None for tracer in trace.tracers):
        gc.collect()
    if any(tracer() is not None for tracer in trace.tracers):
        raise Unsupported(
            f"cannot trace {getattr(function, '__name__', function)}: it keeps a traced value in an object; "
            "return it, alone or in a tuple, list, dict or dataclass, or keep int() of a size"
        )


def _is_input(value: Any) -> bool:
    return type(value) is float or isinstance(value, np.ndarray | np.number | np.bool_) or _is_narrow(value)


def _is_narrow(value: Any) -> bool:
    """A scalar of ml_dtypes."""
    return isinstance(value, np.generic) and type(value).__module__ == "ml_dtypes"


def _kind_of(value: Any) -> Any:
    """Arguments of one kind share their code."""
    kind = type(value)
    if kind in PLAIN_ARRAYS:
        return value.dtype, value.ndim
    if kind is float:
        return kind
    if isinstance(value, np.ndarray):
        raise InvalidInput(f"a {kind.__name__} has rules of its own, and cannot be traced: use np.asarray")
    return kind if isinstance(value, np.generic) and _is_input(value) else _fixed_kind(value)


def _fixed_kind(value: Any) -> Any:
    """Finer than `==`, which confuses 1 with True and 0.0 with -0.0, and may ignore an attribute."""
    kind: Any = type(value)
    if kind.__eq__ is object.__eq__ or kind in (int, bool, str):
        return kind, value
    if isinstance(value, float | complex | np.generic):
        return kind, repr(value)
    if isinstance(value, tuple | frozenset):
        return kind, *map(_fixed_kind, value)
    if dataclasses.is_dataclass(kind) and kind.__hash__ is not None:
        members = [getattr(value, field.name) for field in dataclasses.fields(kind)]
        return kind, value, *(id(m) if m.__hash__ is None else _fixed_kind(m) for m in members)
    is_record = hasattr(value, "__dict__") or dataclasses.is_dataclass(kind)
    if is_record and isinstance(kind.__eq__, FunctionType) and not hasattr(kind, "__array__"):
        return kind, id(value)  # Its snapshot keeps it alive, and sees it change.
    return kind, value


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # A function in C may have none.
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [named[i] if i < len(named) else f"args[{i}]" for i in range(count)]


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a function of NumPy arrays on its first call, once for each set of types and ranks.

    Arrays and floats are inputs. Any other argument is fixed in the code, as is what the function reads from
    outside; a change to those compiles it again. `options` are those of `tenfold.compile`, such as `threads`.
    """
    return functools.partial(Jitted, options=options) if function is None else Jitted(function, options)
