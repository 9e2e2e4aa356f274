"""What can be told about a function from its instructions."""

import dis
import re
from collections.abc import Iterator
from dis import Instruction
from itertools import takewhile
from types import CodeType

SHOWING_NAMES = {"print", "pprint", "debug", "info", "warn", "warning", "error", "exception", "critical"}
_COMPUTED_NAMES = {"vars", "__dict__", "attrgetter", "__getattribute__"}
_STATEMENT_ENDS = ("POP_", "STORE_", "JUMP_", "RETURN_", "RAISE_")
_NEVER_TRACED = {"list", "tuple", "dict", "set", "str"}


class Bytecode:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._steps = [i for i in dis.get_instructions(code) if i.opname not in ("PRECALL", "PUSH_NULL")]

    def global_names(self) -> list[str]:
        return [i.argval for i in self._steps if i.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME")]

    def imports(self) -> list[str]:
        return [i.argval for i in self._steps if i.opname == "IMPORT_NAME"]

    def attribute_names(self) -> list[str]:
        """Those that it spells out, also as in `getattr(x, "name")` and `"{0.name}".format(x)`."""
        names = [*self._code.co_names, self._code.co_name]
        if {"getattr", "hasattr", "setattr", "format"}.intersection(names):
            texts = [constant for constant in self._code.co_consts if isinstance(constant, str)]
            names += re.findall(r"\w+", " ".join(texts))
        return names

    def computes_names(self) -> bool:
        """Whether it may read an attribute that it does not spell out, as `getattr(x, name)` does."""
        for at, step in enumerate(self._steps):
            if step.opname == "MATCH_CLASS" or _name(step) in _COMPUTED_NAMES:
                return True
            if step.opname == "LOAD_GLOBAL" and step.argval in ("getattr", "hasattr"):
                after_object = takewhile(lambda i: "CALL" not in i.opname, self._steps[at + 2 :])
                if {i.opname for i in after_object} != {"LOAD_CONST"}:
                    return True
        return False

    def is_message(self, offset: int) -> bool:
        """Whether the statement around that instruction prints, logs or raises."""
        ends = [i for i in self._steps if i.opname.startswith(_STATEMENT_ENDS)]
        start = max((i.offset for i in ends if i.offset < offset), default=-1)
        end = next((i for i in ends if i.offset >= offset), self._steps[-1])
        names = {_name(i) for i in self._steps if start < i.offset < end.offset}
        is_discarded = end.opname in ("POP_TOP", "JUMP_IF_TRUE_OR_POP")  # The second is `print(x) or x`.
        return end.opname == "RAISE_VARARGS" or (is_discarded and not names.isdisjoint(SHOWING_NAMES))

    def uses_of_type(self) -> Iterator[tuple[str, int]]:
        """Each variable in a `type(...)` that a tracer's own type would mislead, with the line."""
        for at, load in enumerate(self._steps):
            if load.opname != "LOAD_GLOBAL" or load.argval != "type" or self.is_message(load.offset):
                continue
            calls = [n for n, i in enumerate(self._steps) if i.opname == "CALL" and _start(i) == _start(load)]
            if not calls:
                continue
            argument, rest = self._steps[at + 1 : calls[0]], self._steps[calls[0] + 1 :]
            is_constructor = len(calls) > 1 and rest[0].opname not in ("LOAD_ATTR", "LOAD_METHOD")
            if not is_constructor and not _compares_with_containers(rest):
                variables = [i.argval for i in argument if i.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))]
                yield from ((name, _start(load)[0] or 0) for name in variables)


def _name(step: Instruction) -> str | None:
    return step.argval if step.opcode in dis.hasname else None


def _start(step: Instruction) -> tuple[int | None, int | None]:
    """The line and column of its expression. A call starts where its function does."""
    return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)


def _compares_with_containers(steps: list[Instruction]) -> bool:
    """As `type(x) in (list, tuple)` does, which is false of a tracer and of what it stands for."""
    others = list(takewhile(lambda i: _name(i) in _NEVER_TRACED or i.opname.startswith("BUILD_"), steps))
    return bool(others) and steps[len(others)].opname in ("IS_OP", "COMPARE_OP", "CONTAINS_OP")
