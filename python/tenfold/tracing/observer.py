"""Sees which code a traced function runs, and adds what that code names to a snapshot before it starts."""

import logging
import os
import sys
from io import IOBase
from types import CodeType, FrameType
from typing import Any

from tenfold.errors import Unsupported
from tenfold.tracing.bytecode import SHOWING_NAMES, Bytecode
from tenfold.tracing.snapshot import Snapshot
from tenfold.tracing.trace import DEBUGGERS, Trace, is_library, package_of
from tenfold.tracing.tracer import Tracer

# What these give is in no snapshot: the functions of some modules, the methods of others, and single ones.
_WORLD_FUNCTIONS_OF = {"time", "posix", "io", "_io", "_thread"}
_WORLD_METHODS_OF = {"random", "_random", "_queue", "socket", "_socket", "sqlite3"}
_WORLD_FUNCTIONS = {"globals", "eval", "input", "datetime.now", "datetime.utcnow", "date.today", "fromfile"}


class Observer:
    """Python's profile function, for as long as it is entered."""

    def __init__(self, trace: Trace, snapshot: Snapshot) -> None:
        self._trace, self._snapshot = trace, snapshot
        self._uses_of_type: dict[tuple[CodeType, int], list[tuple[str, int]]] = {}  # Of all code that ran.
        self._ignored: FrameType | None = None  # A call that only reports, with all that it calls.

    def __enter__(self) -> None:
        self._previous: Any = sys.getprofile()
        self._trace.is_debugged = _has_debugger()
        sys.setprofile(self)

    def __exit__(self, *exception: object) -> None:
        if sys.getprofile() is not self:  # The function started a profiler, and then ran unseen.
            self._snapshot.is_complete = False
        sys.setprofile(self._previous if callable(self._previous) else None)
        if hasattr(self._previous, "enable"):  # cProfile
            self._previous.enable()

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if callable(self._previous):
            self._previous(frame, event, argument)
        if self._trace.is_in_tracer:
            return
        if self._ignored:
            if event == "return" and frame.f_code is logging.Logger.makeRecord.__code__ and argument:
                _format_now(argument)
            if event == "return" and frame is self._ignored:
                self._ignored = None
        elif event == "c_call" and _reads_the_world(argument):
            self._snapshot.is_complete = False
        elif event == "call" and package_of(frame) in DEBUGGERS:
            self._ignored, self._trace.is_debugged, self._snapshot.is_complete = frame, True, False
        elif event == "call" and _only_reports(frame):
            self._ignored = frame
        elif event in ("call", "return") and not is_library(frame):
            self._observe(frame)

    def _observe(self, frame: FrameType) -> None:
        key = frame.f_code, id(frame.f_globals)
        if key not in self._uses_of_type:
            code = Bytecode(frame.f_code)
            is_standard = package_of(frame) in sys.stdlib_module_names
            self._uses_of_type[key] = [] if is_standard else list(code.uses_of_type())
            if self._snapshot.is_complete:
                self._add_to_snapshot(frame, code)
        for name, line in self._uses_of_type[key]:
            if isinstance(frame.f_locals.get(name), Tracer) and self._trace.refusal is None:
                place = f"{frame.f_code.co_filename}:{line}"
                message = f"{place}: cannot trace type({name}): use isinstance, or {name}.__class__"
                self._trace.refusal = Unsupported(message)

    def _add_to_snapshot(self, frame: FrameType, code: Bytecode) -> None:
        self._snapshot.add_code(frame.f_code, code.attribute_names(), code.computes_names())
        self._snapshot.add_globals(frame.f_globals, code.global_names())
        for name in code.imports():
            relative = f"{frame.f_globals.get('__package__')}.{name}".rstrip(".")
            self._snapshot.add(map(sys.modules.get, (name, name.partition(".")[0], relative)))


def _has_debugger() -> bool:
    owner = getattr(sys.gettrace(), "__self__", None)
    return any(base.__module__ in DEBUGGERS for base in type(owner).__mro__)


def _only_reports(frame: FrameType) -> bool:
    if package_of(frame) in ("logging", "loguru"):
        return frame.f_code.co_name in SHOWING_NAMES or frame.f_code.co_name == "log"
    return package_of(frame) == "warnings"


def _format_now(record: logging.LogRecord) -> None:
    """A handler may keep the record, and so its tracers, beyond the trace."""
    try:
        record.msg = record.getMessage()
    except Exception:  # As for the "%f" of a traced value.
        record.msg = f"{record.msg} % {record.args}"
    record.args = ()


def _reads_the_world(builtin: Any) -> bool:
    owner = builtin.__self__
    if isinstance(owner, IOBase):
        return owner is not sys.stdout and owner is not sys.stderr
    if any(base.__module__ in _WORLD_METHODS_OF for base in type(owner).__mro__):
        return True
    if builtin.__module__ in _WORLD_FUNCTIONS_OF:
        return builtin is not os.fspath
    return builtin.__qualname__ in _WORLD_FUNCTIONS
