"""One run of a function on tracers: what it needs of its arguments, now and on each call."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any
from weakref import ref

import numpy as np

from tenfold import _compiler, ops, te
from tenfold.dtypes import BOOL
from tenfold.errors import Error, InvalidInput, Unsupported
from tenfold.graph import Graph
from tenfold.operands import as_expr, as_tensor
from tenfold.tracing.bytecode import Bytecode
from tenfold.values import Expr, Tensor

DEBUGGERS = ("bdb", "pdb")


class Restart(BaseException):
    """Ends a run that must be repeated with its fixed sizes as real ints."""


def _trapped_errors() -> set[str]:
    return {kind for kind, mode in np.geterr().items() if mode in ("raise", "call")}


@dataclass
class Trace:
    is_repeatable: Callable[[], bool]  # Whether the run has had no effect so far.
    known: dict[str, int]  # Dimensions that an earlier run fixed. In this one they are no symbols.
    inputs: list[Tensor] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)  # Each dimension, in the call that is traced.
    fixed: dict[str, int] = field(default_factory=dict)  # Those that the function needed as integers.
    measured: list[Tensor] = field(default_factory=list)  # Their shapes were used, and may come from data.
    conditions: list[tuple[Expr, str]] = field(default_factory=list)
    tracers: list[ref[Any]] = field(default_factory=list)
    refusal: Error | None = None  # The first one. It stands even if the function, or NumPy, catches it.
    trapped_by_caller: set[str] = field(default_factory=_trapped_errors)
    must_restart: bool = False
    is_in_tracer: bool = False
    is_debugged: bool = False

    def run(self, function: Callable[[], Any]) -> Any:
        outer = current.set(self)
        try:
            result = function()
        except (Exception, Restart):
            if self.refusal is None and not self.must_restart:
                raise
        finally:
            current.reset(outer)
        if self.refusal is not None:
            raise self.refusal from None
        return None if self.must_restart else result

    def restart_if_possible(self) -> None:
        if self.fixed and self.is_repeatable():
            self.must_restart = True
            raise Restart

    def graph(self, outputs: list[Tensor]) -> Graph:
        def check(builder: Any, out: Any) -> None:
            for condition, message in self.conditions:
                builder.check(condition, message)
            out[()] = 0

        measured = list(self.measured)
        if self.conditions:  # What is measured runs though nothing reads it.
            measured.append(Tensor(_compiler.measure(te.extern((), "int64", [], check)._raw, "checks")[1]))
        graph = Graph(self.inputs, outputs or [as_tensor(0)], measured=measured)
        return graph.substitute(**self.fixed) if self.fixed else graph

    def fix(self, size: Expr) -> Any:
        """Its value in this call. The code then serves only calls that agree in the dimensions of it."""
        if not _is_inspected():
            self.fixed |= self._dimensions_of(size)
        return self.value_of(size)

    def value_of(self, size: Expr) -> Any:
        dimensions = self._dimensions_of(size)
        if str(size) in dimensions:
            return dimensions[str(size)]
        holder = Graph(self.inputs, ops.full((), size, size.dtype), measured=self.measured)
        value = holder.substitute(**dimensions).outputs[0].node.attrs["value"]
        if isinstance(value, Expr):
            raise Unsupported("cannot use a size that comes from data as a Python number: use .shape")
        return value

    def _dimensions_of(self, size: Expr) -> dict[str, int]:
        text = str(size)
        return {name: value for name, value in self.sizes.items() if name in text}


current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active() -> Trace:
    trace = current.get()
    if trace is None:
        raise Unsupported("cannot use a traced array outside the call, or the thread, that traces it")
    return trace


def step(method: Callable[..., Any]) -> Any:
    """Makes whatever goes wrong in `method` a refusal that names the user's line, and ends the trace."""

    @functools.wraps(method)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        trace = active()
        if trace.is_in_tracer:
            return method(*args, **kwargs)
        trace.is_in_tracer = True
        try:
            if _trapped_errors() - trace.trapped_by_caller:
                raise Unsupported("cannot trap floating-point errors with np.errstate: use np.isfinite")
            return method(*args, **kwargs)
        except Exception as error:
            refusal = error if isinstance(error, Error) else Unsupported(f"cannot trace this use: {error}")
            if not str(refusal).startswith(users_line()):
                refusal.args = (users_line() + str(refusal),)
            if trace.refusal is None and not _is_inspected():
                trace.refusal = refusal
            raise refusal from None
        finally:
            trace.is_in_tracer = False

    return guarded


@step
def refuse(message: str) -> Any:
    raise Unsupported(message)


def shape_of(value: Any) -> tuple[Any, ...]:
    active().measured.append(tensor := as_tensor(value))
    return tensor.shape


def concrete(value: Any) -> Any:
    """A size as a Python number."""
    if isinstance(value, Tensor) or (isinstance(value, Expr) and value._raw.loads()):
        raise Unsupported("cannot trace a branch on the value of an array, or its conversion: use np.where")
    if not isinstance(value, Expr):
        return value
    return active().fix(value) if value._raw.value() is None else value._raw.value()


def require(condition: Any, message: str) -> None:
    """Fails each call in which `condition`, or any element of it, is false."""
    if isinstance(condition, Tensor) and condition.ndim:
        condition = ops.min(condition)
    test, conditions = as_expr(condition, BOOL), active().conditions
    if not test._raw.value() and not any(test.same_as(known) for known, _ in conditions):
        if test._raw.value() is not None:
            raise InvalidInput(message)
        conditions.append((test, users_line() + message))


def users_line() -> str:
    """The file and line that called into Tenfold or NumPy, as the start of a message."""
    frame = sys._getframe()
    while frame.f_back and is_library(frame):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}: "


def is_library(frame: FrameType) -> bool:
    return package_of(frame) in ("tenfold", "numpy", "importlib")


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_in_message() -> bool:
    """Whether text that is made now is only for a person to read."""
    users = (frame for frame in _callers() if not is_library(frame))
    return _is_inspected() or any(Bytecode(frame.f_code).is_message(frame.f_lasti) for frame in users)


def _is_inspected() -> bool:
    """Whether a logger or a debugger is asking, and not the function itself."""
    return any(package_of(frame) in ("logging", "loguru", *DEBUGGERS) for frame in _callers())


def _callers() -> Iterator[FrameType]:
    """Those within the traced function."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not Trace.run.__code__:
        yield frame
        frame = frame.f_back
