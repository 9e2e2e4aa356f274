"""Operators that users define. They expand, fuse and load from ONNX as the library's own do."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, overload

from tenfold import _compiler
from tenfold.calls import call_many, from_attributes
from tenfold.errors import Error, InvalidModel
from tenfold.operands import as_list, as_tensor
from tenfold.te.schedule import Schedule
from tenfold.values import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])
_Tensors = Sequence[_compiler.Tensor]
_Expand = Callable[[_Tensors, _compiler.Attributes], _Tensors]

_defined: set[str] = set()


class CustomOp:
    """A function whose every use is one library node.

    Positional parameters are inputs; the rest are attributes. A node keeps the expansions and schedules that
    its operator had when the node was made.
    """

    def __init__(self, name: str, definition: Callable[..., Any]) -> None:
        if _compiler.has_operator(name) and name not in _defined:
            raise InvalidModel(
                f"the library already has an operator '{name}': choose another name, or a domain"
            )
        functools.update_wrapper(self, definition)
        self.name = name
        self._signature = inspect.signature(definition)
        self._expansions = {"default": (self._adapt(definition), "", 0)}
        self._schedules: list[tuple[Callable[[_compiler.Schedule, _Tensors], None], str]] = []
        self._register()

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        """Makes a node, and gives its result, or a tuple of several."""
        bound = self._bind(inputs, attributes)
        parameters = self._signature.parameters
        given = {
            name: value
            for name, value in bound.kwargs.items()
            if value is not None or name not in parameters or parameters[name].default is not None
        }
        results = call_many(self.name, *bound.args, **given)
        return results[0] if len(results) == 1 else results

    def expansion(
        self, *, target: str = "", priority: int = 0, name: str | None = None
    ) -> Callable[[Function], Function]:
        """Adds another way to compute the operator.

        It takes the same arguments, and declines by returning None.

        Args:
            target: "cpu", "gpu" or a target's name; by default it serves all.
            priority: The highest is tried first, and among equals the latest. The definition has 0.
            name: What `expansions=` knows it by; by default the function's.
        """

        def add(function: Function) -> Function:
            label = name or function.__name__
            if label == "default":
                raise InvalidModel(f"'default' names the definition of '{self.name}': choose another name")
            self._expansions[label] = (self._adapt(function), target, priority)
            self._register()
            return function

        return add

    def schedule(self, *, target: str = "") -> Callable[[Function], Function]:
        """Adds a hand schedule for each use on `target`.

        It gets a `te.Schedule` and the operator's results.
        """

        def add(function: Function) -> Function:
            def arrange(raw: _compiler.Schedule, results: _Tensors) -> None:
                with self._explaining(), Schedule._borrow(raw) as schedule:
                    function(schedule, *map(Tensor, results))

            self._schedules.append((arrange, target))
            self._register()
            return function

        return add

    def __repr__(self) -> str:
        return f"<custom_op {self.name}{self._signature}>"

    def _register(self) -> None:
        expansions = [(name, *rest) for name, rest in self._expansions.items()]
        _compiler.define_operator(self.name, expansions, self._schedules)
        _defined.add(self.name)

    def _bind(self, inputs: Any, attributes: dict[str, Any]) -> inspect.BoundArguments:
        try:
            bound = self._signature.bind(*inputs, **attributes)
        except TypeError as error:
            raise InvalidModel(f"cannot call {self.name}{self._signature}: {error}") from None
        bound.apply_defaults()
        return bound

    def _adapt(self, function: Callable[..., Any]) -> _Expand:
        def expand(inputs: _Tensors, attributes: _compiler.Attributes) -> _Tensors:
            with self._explaining():
                tensors = [Tensor(raw) if raw.defined() else None for raw in inputs]
                bound = self._bind(tensors, from_attributes(attributes))
                results = function(*bound.args, **bound.kwargs)
                return [] if results is None else [as_tensor(result)._raw for result in as_list(results)]

        return expand

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Names the node in an error, once, and keeps the traceback into the user's function."""
        try:
            yield
        except Error as error:
            prefix = f"{_compiler.Source.current() or self.name}: "
            if not str(error).startswith(prefix):
                error.args = (prefix + str(error),)
            raise


@overload
def custom_op(name: Callable[..., Any], /) -> CustomOp: ...
@overload
def custom_op(name: str | None = None, *, domain: str = "") -> Callable[[Callable[..., Any]], CustomOp]: ...
def custom_op(name: Any = None, *, domain: str = "") -> Any:
    """Makes a function of tensors an operator, in place of any earlier one of its name.

    Args:
        name: By default the function's.
        domain: ONNX nodes of this domain whose type is `name` then load too. The full name is "domain::name".
    """
    if callable(name):
        return custom_op()(name)
    return lambda function: CustomOp(
        (f"{domain}::" if domain else "") + (name or function.__name__), function
    )
