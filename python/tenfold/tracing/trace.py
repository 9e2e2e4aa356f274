"""One run of a function on tracers: what it needs of its arguments, now and on each call."""

import functools
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any
from weakref import ref

from tenfold import _compiler, ops, te
from tenfold.dtypes import BOOL
from tenfold.errors import Error, InvalidInput, Unsupported
from tenfold.graph import Graph
from tenfold.operands import as_expr, as_tensor
from tenfold.values import Expr, Tensor


@dataclass
class Trace:
    inputs: list[Tensor] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)  # Each dimension, in the call that is traced.
    fixed: dict[str, int] = field(default_factory=dict)  # Those that the function needed as integers.
    measured: list[Tensor] = field(default_factory=list)  # Their shapes were used, and may come from data.
    conditions: list[tuple[Expr, str]] = field(default_factory=list)
    tracers: list[ref[Any]] = field(default_factory=list)
    refusal: Error | None = None  # The first one. It stands even if the function, or NumPy, catches it.
    is_in_tracer: bool = False

    def graph(self, outputs: list[Tensor]) -> Graph:
        def check(builder: Any, out: Any) -> None:
            for condition, message in self.conditions:
                builder.check(condition, message)
            out[()] = 0

        measured = list(self.measured)
        if self.conditions:  # What is measured runs though nothing reads it.
            measured.append(Tensor(_compiler.measure(te.extern((), "int64", [], check)._raw, "checks")[1]))
        return self._with_fixed_sizes(Graph(self.inputs, outputs or [as_tensor(0)], measured=measured))

    def fix(self, size: Expr) -> Any:
        """Its value in this call. The code then serves only calls that agree in the dimensions of it."""
        text = str(size)
        self.fixed |= {name: value for name, value in self.sizes.items() if name in text}
        if text in self.fixed:
            return self.fixed[text]
        holder = Graph(self.inputs, ops.full((), size, size.dtype), measured=self.measured)
        value = self._with_fixed_sizes(holder).outputs[0].node.attrs["value"]
        if isinstance(value, Expr):
            raise Unsupported("cannot use a size that comes from data as a Python number: use .shape")
        return value

    def _with_fixed_sizes(self, graph: Graph) -> Graph:
        return graph.substitute(**self.fixed) if self.fixed else graph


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
            return method(*args, **kwargs)
        except Exception as error:
            refusal = error if isinstance(error, Error) else Unsupported(f"cannot trace this use: {error}")
            if not str(refusal).startswith(users_line()):
                refusal.args = (users_line() + str(refusal),)
            trace.refusal = trace.refusal or refusal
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
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("tenfold", "numpy", "importlib")
