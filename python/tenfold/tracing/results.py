"""Takes the arrays out of a nested result, and puts those of each call in their place."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from tenfold.errors import Unsupported
from tenfold.tracing import casts
from tenfold.tracing.tracer import STAND_IN, Array, Number, Tracer, unwrap
from tenfold.values import Tensor

_Build = Callable[[Sequence[Any]], Any]
_IMMUTABLE = int | float | complex | str | bytes | np.generic | np.dtype | type | range | Enum | None


class Results:
    """`build` makes a result like the traced one from the values of `outputs`. It holds no tracer."""

    def __init__(self, result: Any) -> None:
        self.outputs: list[Tensor] = []
        self.is_reusable = True  # Whether `build` makes anew all that a caller could change.
        self.build = self._builder(result)

    def _builder(self, tree: Any) -> _Build:
        if isinstance(tree, Tracer) or (type(tree) is np.ndarray and tree.dtype.char in "?bBhHiIlLefd"):
            return self._output(tree)
        if type(tree) in (tuple, list) or (isinstance(tree, tuple) and hasattr(tree, "_make")):
            make, items = getattr(tree, "_make", type(tree)), list(map(self._builder, tree))
            return lambda arrays: make([item(arrays) for item in items])
        if isinstance(tree, dict):
            return self._record(tree, tree, type(tree).__setitem__)
        if isinstance(tree, SimpleNamespace):
            return self._record(tree, vars(tree), setattr)
        if dataclasses.is_dataclass(type(tree)):
            names = [field.name for field in dataclasses.fields(tree)] + list(getattr(tree, "__dict__", ()))
            return self._record(tree, {name: getattr(tree, name) for name in names}, object.__setattr__)
        if isinstance(tree, str) and STAND_IN in tree:
            raise Unsupported("cannot return the text of a traced value: return the value")
        self.is_reusable &= isinstance(tree, _IMMUTABLE)
        return lambda arrays: tree

    def _output(self, leaf: Any) -> _Build:
        place = len(self.outputs)
        self.outputs.append(casts.array(unwrap(leaf)))
        if type(leaf) in (Array, np.ndarray):
            return lambda arrays: arrays[place]
        if type(leaf) is Number:
            return lambda arrays: arrays[place].item()
        return lambda arrays: arrays[place][()]

    def _record(self, tree: Any, members: dict[Any, Any], put: Callable[..., None]) -> _Build:
        builders = {name: self._builder(member) for name, member in members.items()}
        blank = copy.copy(tree)
        for name in builders:
            put(blank, name, None)

        def build(arrays: Sequence[Any]) -> Any:
            record = copy.copy(blank)
            for name, builder in builders.items():
                put(record, name, builder(arrays))
            return record

        return build
