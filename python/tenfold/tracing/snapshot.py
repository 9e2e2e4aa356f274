"""What a function may read from outside, in a form that is quick to compare with the present.

It follows the given roots through containers, closures, and the attributes that the function's code names.
"""

import ctypes
import gc
import operator
import pickle
import re
import sys
import weakref
from array import array
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MappingView
from contextvars import ContextVar
from functools import cache, partial
from io import IOBase
from mmap import mmap
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

_MISSING = object()
_ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None), object, np.ufunc})
_BUFFERS = (np.ndarray, np.void, bytearray, memoryview, array, mmap)
_C_BUFFERS = (ctypes._SimpleCData, ctypes.Array, ctypes.Structure)
_CACHE: Any = type(cache(id))
_UNWATCHED = {"__dict__", "__weakref__", "__builtins__", "__loader__", "__spec__"}
_IMMUTABLE_TYPE = 1 << 8  # In a type's flags.
_WRAPPERS: dict[Any, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType | MethodWrapperType | type(np.random.rand): ("__self__",),
    staticmethod | classmethod: ("__func__",),
    property: ("fget",),
    partial: ("func", "args", "keywords"),
    np.vectorize: ("pyfunc",),
}


class Snapshot:
    def __init__(self) -> None:
        self.is_complete = True  # Not if the function reads something that cannot be compared, like a clock.
        self._references: list[tuple[Callable[[], Any], Any]] = []
        self._tests: list[Callable[[], bool]] = []
        self._cache_tests: list[Callable[[], bool]] = []
        self._seen: dict[int, Any] = {}
        self._pending: list[Any] = []
        self._owners: list[tuple[Any, set[str]]] = []  # Objects, each with the attributes that are watched.
        self._names = {"__wrapped__", "__call__"}
        self._names_all = False
        self._entries: set[tuple[int, str]] = set()
        self._not_run: dict[CodeType, list[FunctionType]] = {}
        self._run: set[CodeType] = set()

    def holds(self) -> bool:
        return self.holds_but_for_caches() and (not self._cache_tests or all(t() for t in self._cache_tests))

    def holds_but_for_caches(self) -> bool:
        for read, value in self._references:
            if read() is not value:
                return False
        for test in self._tests:
            if not test():
                return False
        return self.is_complete

    def add(self, roots: Iterable[Any]) -> None:
        self._pending += roots
        while self._pending:
            value = self._pending.pop()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                try:
                    self._visit(value)
                except Exception:  # Looking at an object can run any code of its class.
                    self.is_complete = False

    def add_globals(self, space: Mapping[str, Any], names: Iterable[str]) -> None:
        for name in names:
            if (id(space), name) not in self._entries:
                self._entries.add((id(space), name))
                self._watch(partial(space.get, name, _MISSING))
        self.add([])

    def add_code(self, code: CodeType, names: Iterable[str], computes_names: bool) -> None:
        """`code` is about to run, and reads the attributes `names` of any object."""
        self._run.add(code)
        self._names_all |= computes_names
        for function in self._not_run.pop(code, []):
            self._visit_function(function)
        self._add_names(names)
        self.add([])

    def _add_names(self, names: Iterable[str]) -> None:
        self._names.update(names)
        for owner, watched in self._owners:
            self._watch_attributes(owner, watched)

    def _watch(self, read: Callable[[], Any]) -> None:
        self._references.append((read, value := read()))
        self._pending.append(value)

    def _watch_items(self, read: Callable[[], Collection[Any]]) -> None:
        self._tests.append(_same_items(read))
        self._pending += read()

    def _visit(self, value: Any) -> None:
        if isinstance(value, np.ndarray | np.void) and value.dtype.hasobject:
            self._watch_items(lambda: np.ravel(value).tolist())
        elif isinstance(value, _BUFFERS + _C_BUFFERS):
            self._tests.append(_same_elements(value))
        elif isinstance(value, dict | MappingProxyType):
            self._watch_items(value.keys)
            self._watch_items(value.values)
        elif isinstance(value, list | set | deque):
            self._watch_items(lambda: value)
        elif isinstance(value, tuple | frozenset):
            self._pending += value
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MappingView):
            self._pending += gc.get_referents(value)
        elif isinstance(value, _CACHE):
            self._visit_cache(value)
        elif isinstance(value, operator.attrgetter):
            self._add_names(re.findall(r"\w+", repr(value)))
        elif isinstance(value, weakref.ref):
            self._watch(value)
        elif isinstance(value, ContextVar):
            self._watch(partial(value.get, _MISSING))
        elif isinstance(value, np.random.Generator | np.random.RandomState | np.random.BitGenerator):
            state = pickle.dumps(value)
            self._tests.append(lambda: pickle.dumps(value) == state)
        elif not isinstance(value, np.generic | IOBase) and _hides_its_state(value):
            self.is_complete = False
        for kind, parts in _WRAPPERS.items():
            if isinstance(value, kind):
                self._pending += [getattr(value, part, None) for part in parts]
        self._visit_owner(value)

    def _visit_function(self, function: FunctionType) -> None:
        if function.__code__ not in self._run:
            self._not_run.setdefault(function.__code__, []).append(function)
            return
        self._watch(partial(getattr, function, "__code__"))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._watch(partial(getattr, function, name))
        for cell in function.__closure__ or ():
            self._watch(partial(_contents, cell))

    def _visit_cache(self, cached: Any) -> None:
        """Only the garbage collector is told what an `lru_cache` holds."""
        for part in gc.get_referents(cached):
            if type(part) is dict:
                self._cache_tests.append(_same_items(part.values))
                self._pending += part.values()
            else:
                self._pending.append(part)

    def _visit_owner(self, value: Any) -> None:
        if isinstance(value, type):
            if value.__flags__ & _IMMUTABLE_TYPE:
                return
            self._pending += value.__bases__
        elif str(type(value).__module__).startswith("tenfold.tracing"):  # Its own cache is no input.
            self._pending.append(vars(value).get("__wrapped__"))
            return
        elif not type(value).__flags__ & _IMMUTABLE_TYPE:
            self._watch(partial(type, value))
            if type(getattr(value, "__dict__", None)) is dict:
                self._references.append((partial(vars, value), vars(value)))
        elif not isinstance(value, ModuleType) and not hasattr(value, "__dict__"):
            return
        self._owners.append((value, watched := set[str]()))
        self._watch_attributes(value, watched)
        if not _is_library(value):
            self._watch_for_new_attributes(value, watched)

    def _watch_for_new_attributes(self, owner: Any, watched: set[str]) -> None:
        keys = getattr(owner, "__dict__", {}).keys()
        count = len(keys)

        def has_none_that_is_read() -> bool:
            return len(keys) == count or (not self._names_all and keys & self._names <= watched)

        self._tests.append(has_none_that_is_read)

    def _watch_attributes(self, owner: Any, watched: set[str]) -> None:
        space, slots = getattr(owner, "__dict__", {}), _slots(type(owner))
        names = {*space, *slots}
        if not self._names_all or _is_library(owner):
            names &= self._names
        for name in names - watched - _UNWATCHED:
            watched.add(name)
            if name in space:
                self._watch(partial(space.get, name, _MISSING))
            else:
                self._watch(partial(getattr, owner, name, _MISSING))


def _is_library(owner: Any) -> bool:
    """A module that is installed or Python's own, from which too much can be reached."""
    if not isinstance(owner, ModuleType):
        return False
    package = owner.__name__.partition(".")[0]
    is_installed = "-packages" in str(vars(owner).get("__file__"))
    return is_installed or package in ("numpy", "tenfold") or package in sys.stdlib_module_names


def _slots(kind: type) -> list[str]:
    spaces = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [
        name for space in spaces for name, member in space.items() if type(member) is MemberDescriptorType
    ]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _hides_its_state(value: Any) -> bool:
    """An iterator, or an array of another library."""
    return isinstance(value, Iterator) or (hasattr(type(value), "__array__") and not isinstance(value, type))


def _same_items(read: Callable[[], Collection[Any]]) -> Callable[[], bool]:
    items = list(read())
    return lambda: len(now := read()) == len(items) and all(map(operator.is_, now, items))


def _same_elements(value: Any) -> Callable[[], bool]:
    """Compares bits, as fast as memory is read: a bytearray takes any contiguous buffer without a copy."""
    if not isinstance(value, np.ndarray):
        kept = bytes(value)
        return lambda: bytes(value) == kept
    layout = value.shape, value.strides, value.dtype
    elements = np.asarray(value).T if value.flags.f_contiguous else np.asarray(value)
    copy, is_dense = bytearray(elements.tobytes()), elements.flags.c_contiguous

    def test() -> bool:
        is_same_layout = (value.shape, value.strides, value.dtype) == layout
        return is_same_layout and copy.__eq__(elements if is_dense else elements.tobytes()) is True

    return test
