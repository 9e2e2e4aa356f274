"""The decorator: which arguments become inputs, and when a function is traced again."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

from tenfold import te
from tenfold.compiler import compile
from tenfold.errors import Error, InvalidInput, Unsupported
from tenfold.graph import Graph
from tenfold.operands import as_tensor
from tenfold.tracing.sizes import SizeNeeded, measured
from tenfold.tracing.tracer import Tracer, unwrap
from tenfold.values import Expr

_Place = tuple[int, int]  # An argument's position, and one of its axes.
_DYNAMIC = np.ndarray | np.generic | float


class Jitted:
    """See `tenfold.jit`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._options = options
        self._families: dict[tuple[Any, ...], _Family] = {}

    @property
    def compilations(self) -> int:
        """How many times it has been compiled."""
        return sum(len(family.compiled) for family in self._families.values())

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values())
        if any(isinstance(value, Tracer) for value in values):
            return self._function(*args, **kwargs)
        key = (*map(_kind_of, values), *kwargs)
        try:
            family = self._families.get(key) or self._families.setdefault(key, _Family([], {}))
        except TypeError:
            raise InvalidInput("each argument must be a NumPy array, a number, or hashable") from None
        run = family.compiled.get(family.sizes(values))
        if run is None:
            graph, rebuild = self._trace(family, values, list(kwargs))
            model = compile(graph, **self._options)
            run = family.compiled[family.sizes(values)] = lambda inputs: rebuild(model(*inputs))
        return run([np.float64(v) if type(v) is float else v for v in values if isinstance(v, _DYNAMIC)])

    def graph(self, *args: Any, **kwargs: Any) -> Graph:
        """The graph that it compiles for arguments like these."""
        return self._trace(_Family([], {}), (*args, *kwargs.values()), list(kwargs))[0]

    def _trace(
        self, family: "_Family", values: tuple[Any, ...], keywords: list[str]
    ) -> tuple[Graph, Callable[[Any], Any]]:
        """Starts again, with more dimensions fixed, whenever the function needs a size as an integer."""
        count = len(values) - len(keywords)
        names = _positional_names(self._function, count) + keywords
        while True:
            dims: dict[str, _Place] = {}
            inputs, arguments = [], list(values)
            for position, value in enumerate(values):
                if not isinstance(value, _DYNAMIC):
                    continue
                shape: list[Any] = list(np.shape(value))
                for axis in range(len(shape)):
                    if (position, axis) not in family.fixed:
                        shape[axis] = f"{names[position]}.shape[{axis}]"
                        dims[shape[axis]] = (position, axis)
                inputs.append(te.placeholder(shape, np.result_type(value), names[position]))
                is_weak = type(value) is float
                traced = Expr(inputs[-1][()]._raw, weak=True) if is_weak else inputs[-1]
                arguments[position] = Tracer(traced, is_input=True)
            outer = measured.set([])
            try:
                result = self._function(
                    *arguments[:count], **dict(zip(keywords, arguments[count:], strict=True))
                )
                leaves = [as_tensor(unwrap(leaf), leaf.dtype) for leaf in _arrays_in(result)]
                return Graph(inputs, leaves, measured=measured.get()), functools.partial(
                    _rebuild, _replace_arrays(result, lambda: _HOLE)
                )
            except SizeNeeded as needed:
                places = [place for name, place in dims.items() if name in str(needed)]
                if not places:
                    refusal = Unsupported(
                        "cannot use a size that comes from data as a Python number: use .shape"
                    )
                    raise _at_users_line(refusal.with_traceback(needed.__traceback__)) from None
                family.fixed += places
            except Error as error:
                raise _at_users_line(error) from None
            finally:
                measured.reset(outer)


@dataclass
class _Family:
    """The compilations for one set of types and ranks. They differ in the sizes that had to be fixed."""

    fixed: list[_Place]
    compiled: dict[tuple[int, ...], Callable[[list[Any]], Any]]

    def sizes(self, values: tuple[Any, ...]) -> tuple[int, ...]:
        return tuple(values[position].shape[axis] for position, axis in self.fixed)


def _kind_of(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if isinstance(value, np.ma.MaskedArray | np.matrix):
            raise InvalidInput(f"a {type(value).__name__} has rules of its own, and cannot be traced")
        return value.dtype, value.ndim
    return (
        (float,)
        if isinstance(value, float)
        else (type(value), repr(value) if type(value) is tuple else "", value)
    )


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [named[i] if i < len(named) else f"args[{i}]" for i in range(count)]


def _at_users_line(error: Error) -> Error:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("tenfold", "numpy"):
            error.args = (f"{frame.f_code.co_filename}:{line}: {error}",)
            break
    return error


# Results may be nested in tuples, lists and dicts.

_HOLE = object()


def _replace_arrays(tree: Any, fresh: Callable[[], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _replace_arrays(value, fresh) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))([_replace_arrays(item, fresh) for item in tree])
    return fresh() if tree is _HOLE or isinstance(tree, Tracer | np.ndarray) else tree


def _arrays_in(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | tuple | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _arrays_in(item)
    elif isinstance(tree, Tracer | np.ndarray):
        yield tree


def _rebuild(tree: Any, results: Any) -> Any:
    arrays = (a if a.ndim else a[()] for a in (results if isinstance(results, tuple) else [results]))
    return _replace_arrays(tree, lambda: next(arrays))


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a function of NumPy arrays on its first call, once for each set of types and ranks.

    Arrays and floats are inputs. Any other argument is fixed in the code, as are arrays that the function
    reads from outside. `options` are those of `tenfold.compile`, such as `threads`.
    """
    return functools.partial(Jitted, options=options) if function is None else Jitted(function, options)
