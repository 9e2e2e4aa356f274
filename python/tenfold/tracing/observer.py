"""Sees which code a traced function runs, and adds what that code names to a snapshot before it starts."""

import dis
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import IOBase
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

from tenfold.errors import Unsupported
from tenfold.tracing.snapshot import Snapshot
from tenfold.tracing.trace import Trace, is_library
from tenfold.tracing.tracer import Tracer

_GLOBAL_OPERATIONS = ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME")
_COMPUTED_NAMES = {"vars", "__dict__", "attrgetter", "__getattribute__"}
# What these give is in no snapshot.
_WORLD_MODULES = {"time", "posix", "io", "_io", "_thread"}
_WORLD_FUNCTIONS = {"globals", "eval", "input", "datetime.now", "datetime.utcnow", "date.today", "fromfile"}


@contextmanager
def observing(trace: Trace, snapshot: Snapshot) -> Iterator[None]:
    type_tests: dict[tuple[CodeType, int], dict[str, int]] = {}

    def on_event(frame: FrameType, event: str, argument: Any) -> None:
        if trace.is_in_tracer:
            return
        if event == "c_call" and _reads_the_world(argument):
            snapshot.is_complete = False
        if event not in ("call", "return") or is_library(frame):
            return
        key = frame.f_code, id(frame.f_globals)
        if key not in type_tests:
            instructions = list(dis.get_instructions(frame.f_code))
            is_python = str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names
            type_tests[key] = {} if is_python else _type_tests(instructions)
            if snapshot.is_complete:
                _add_frame(snapshot, frame, instructions)
        for name, line in type_tests[key].items():
            if isinstance(frame.f_locals.get(name), Tracer) and trace.refusal is None:
                place = f"{frame.f_code.co_filename}:{line}"
                trace.refusal = Unsupported(f"{place}: cannot trace a test of type({name}): use isinstance")

    previous: Any = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)
        if hasattr(previous, "enable"):  # cProfile
            previous.enable()


def _reads_the_world(builtin: Any) -> bool:
    if isinstance(builtin.__self__, random.Random | IOBase):
        return True
    return builtin.__module__ in _WORLD_MODULES or builtin.__qualname__ in _WORLD_FUNCTIONS


def _add_frame(snapshot: Snapshot, frame: FrameType, instructions: list[dis.Instruction]) -> None:
    code, space = frame.f_code, frame.f_globals
    texts = [constant for constant in code.co_consts if isinstance(constant, str)]
    names = [*code.co_names, *texts, code.co_name]
    snapshot.add_code(code, names, _computes_names(instructions))
    snapshot.add_globals(space, [i.argval for i in instructions if i.opname in _GLOBAL_OPERATIONS])
    for name in (i.argval for i in instructions if i.opname == "IMPORT_NAME"):
        relative = f"{space.get('__package__')}.{name}".rstrip(".")
        snapshot.add(map(sys.modules.get, (name, name.partition(".")[0], relative)))


def _computes_names(instructions: list[dis.Instruction]) -> bool:
    """Whether it may read an attribute that it does not spell out, as `getattr(x, "name", None)` does."""
    for at, step in enumerate(instructions):
        if step.opcode in dis.hasname and step.argval in _COMPUTED_NAMES:
            return True
        if step.opname == "LOAD_GLOBAL" and step.argval in ("getattr", "hasattr"):
            arguments = takewhile(lambda i: "CALL" not in i.opname, instructions[at + 2 :])
            if {i.opname for i in arguments} != {"LOAD_CONST"}:
                return True
    return False


def _type_tests(instructions: list[dis.Instruction]) -> dict[str, int]:
    """Each variable whose `type()` is compared, with the line. A tracer can mislead only `isinstance`."""
    steps = [i for i in instructions if i.opname not in ("PRECALL", "PUSH_NULL")]
    tests = {}
    for load, variable, call, after in zip(steps, steps[1:], steps[2:], steps[3:], strict=False):
        is_type_call = load.opname == "LOAD_GLOBAL" and load.argval == "type" and call.opname == "CALL"
        is_for_a_message = after.opname.startswith(("FORMAT", "CONVERT", "LOAD_ATTR"))
        if is_type_call and not is_for_a_message and variable.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            tests[variable.argval] = (load.positions and load.positions.lineno) or 0
    return tests
