"""Models that can't be compiled before they see a call, because an input decides an axis or a rank."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from tenfold._runtime import Model
from tenfold.errors import InvalidInput, Unsupported
from tenfold.types import Array, Input, Path, Step, TensorSpec

MOST_VARIANTS = 16


class NeedsCall(Exception):
    """The importer has asked about a call, and there is none. The message says what it asked for."""


class Call:
    """The arguments of a call, if there is one yet. It answers the importer, and remembers the questions."""

    def __init__(self, feed: Mapping[str, Any] | None) -> None:
        if feed is not None and not isinstance(feed, Mapping):
            raise InvalidInput(f"a feed must map names to arrays, not be a {type(feed).__name__}")
        self._feed = feed
        self.arrays = dict(feed or {})
        self.answers: dict[tuple[str, str], object] = {}
        self.output_lengths: dict[str, int] = {}
        self.declared: dict[str, list[TensorSpec]] = {"input": [], "optional input": [], "output": []}

    def declare(
        self, role: str, name: str, dtype: np.dtype[Any] | None, shape: list[int | str | None]
    ) -> None:
        self.declared[role].append(
            TensorSpec(name, np.dtype(object if dtype is None else dtype), tuple(shape))
        )

    def ask(self, question: str, name: str) -> Any:
        """Also puts the elements of a list in its place, and drops an empty optional."""
        if self._feed is None:
            raise NeedsCall(f"the {question} of input '{name}'")
        value = self.arrays.get(name)
        answer: Any
        if question == "presence":
            answer = self._feed.get(name) is not None
            self.arrays = {key: x for key, x in self.arrays.items() if answer or key != name}
        elif question == "length" and isinstance(sequence := self._feed.get(name), list | tuple):
            answer = len(sequence)
            self.arrays.pop(name, None)
            self.arrays |= {f"{name}[{i}]": element for i, element in enumerate(sequence)}
        elif question == "length" or value is None:
            raise InvalidInput(
                f"input '{name}' " + ("is missing" if value is None else "must be a list of arrays")
            )
        else:
            array = np.asarray(value)
            answer = array.ndim if question == "rank" else (array.dtype, array.shape, array.tobytes())
        self.answers[question, name] = answer
        return {name: value} if question == "value" else answer

    def tell(self, output: str, length: int) -> None:
        if self._feed is None:
            raise NeedsCall(f"the length of output '{output}'")
        self.output_lengths[output] = length

    def is_like(self, answers: Mapping[tuple[str, str], object]) -> bool:
        """Asks in the importer's order, so that it stops before a question that doesn't apply."""
        for key, answer in answers.items():
            self.ask(*key)
            if self.answers[key] != answer:
                return False
        return True


def gathered(arrays: dict[str, Array], names: list[str], lengths: Mapping[str, int]) -> dict[str, Any]:
    """The outputs called `names` and then the others. A sequence is a list, and an empty optional is None."""

    def take(name: str) -> Any:
        if name not in lengths:
            return arrays.pop(name)
        return None if lengths[name] < 0 else [arrays.pop(f"{name}[{i}]") for i in range(lengths[name])]

    return {name: take(name) for name in dict.fromkeys(names)} | arrays


class SpecializingModel:
    """Is used like a `Model`, but compiles when a call first needs it, and keeps the variants last used.

    Its inputs and outputs are as the file declares them.
    """

    def __init__(self, compile_for: Callable[[Call], Model], first: Call, reason: str) -> None:
        self.inputs = first.declared["input"]
        self.optional_inputs = first.declared["optional input"]
        self.outputs = first.declared["output"]
        self._compile_for = compile_for
        self._reason = reason
        self._variants: list[tuple[Model, Mapping[tuple[str, str], object], Mapping[str, int]]] = []
        self._locks: dict[int, threading.Lock] = {}  # By process, since a fork may copy one that is held.

    def run(self, feed: Mapping[str, Any], stop: Callable[[], bool] | None = None) -> dict[str, Any]:
        model, call = self._variant(feed)
        arrays = model.run(call.arrays, stop)
        return gathered(arrays, [spec.name for spec in self.outputs], call.output_lengths)

    def __call__(self, *args: Input, **kwargs: Input) -> Any:
        names = [spec.name for spec in self.inputs]
        if len(args) > len(names) or not kwargs.keys().isdisjoint(names[: len(args)]):
            raise InvalidInput(
                f"the model takes each of {names} once, but got {len(args)} and {list(kwargs)}"
            )
        results = tuple(self.run(dict(zip(names, args, strict=False)) | kwargs).values())
        return results[0] if len(results) == 1 else results

    def profile(self, feed: Mapping[str, Any]) -> list[Step]:
        model, call = self._variant(feed)
        return model.profile(call.arrays)

    def save(self, path: Path) -> NoReturn:
        raise Unsupported(f"cannot save a model whose code depends on {self._reason}")

    def _variant(self, feed: Mapping[str, Any]) -> tuple[Model, Call]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            for position, (model, answers, lengths) in enumerate(self._variants):
                if (call := Call(feed)).is_like(answers):
                    self._variants.insert(0, self._variants.pop(position))
                    call.output_lengths.update(lengths)
                    return model, call
            model = self._compile_for(call := Call(feed))
            self._variants = [
                (model, call.answers, call.output_lengths),
                *self._variants[: MOST_VARIANTS - 1],
            ]
            return model, call
