"""A graph of supported operators as a function of tensors, with its weights packed while they last."""

import logging
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tenfold import ops, te
from tenfold.compiler import compile
from tenfold.dtypes import FLOAT64
from tenfold.graph import Graph
from tenfold.operands import as_tensor
from tenfold.pytorch.importer import convert, recorded, require_all, stand_in
from tenfold.pytorch.numbers import NUMBER, fixed, may_be_negative, size_from
from tenfold.pytorch.tensors import memory_order, to_argument, to_array, to_torch
from tenfold.pytorch.weights import Watch, can_be_sealed
from tenfold.values import Expr, Tensor

log = logging.getLogger("tenfold")

# Packing compiles again, which costs about as much as this many calls gain by it. A weight that has cut
# short this many packings will likely go on changing, and becomes a plain input.
_CALLS_THAT_PAY = 100
_MOST_WASTED = 3
_BYTES_WORTH_A_LINE = 2**20

_checking = threading.RLock()

_Run = Callable[[Sequence[Any]], Any]


@dataclass
class _Packing:
    places: list[int]
    watch: Watch
    run: _Run
    owner: Any = None  # A weak reference to the storage of the first weight.
    calls: int = 0


class Compiled:
    """It compiles on its first call, which shows it the weights.

    Dynamo gives all modules of one class the same graph, so there is a packing for each first weight.
    """

    def __init__(self, module: Any, weight_names: set[str], options: Mapping[str, Any]) -> None:
        self._module = module
        self._options = options
        nodes = module.graph.find_nodes(op="placeholder")
        self._weights = [
            p for p, node in enumerate(nodes) if node.name in weight_names and _has_fixed_shape(node)
        ]
        self._packings: dict[int, _Packing] = {}
        self._wasted: Counter[int] = Counter()

    def __call__(self, *args: Any) -> Any:
        packing = self._packings.get(self._key(args))
        if packing is None or not packing.watch.is_intact([args[place] for place in packing.places]):
            with _checking:
                packing = self._fresh(args)
        packing.calls += 1
        return packing.run(args)

    def _key(self, args: Sequence[Any]) -> int:
        weights = self._weights
        return id(args[weights[0]].untyped_storage()) if weights else 0

    def _fresh(self, args: Sequence[Any]) -> _Packing:
        if packing := self._packings.get(self._key(args)):
            changed = packing.watch.changed([args[place] for place in packing.places])
            if not changed:
                return packing
            self._retire(self._key(args), [packing.places[each] for each in changed])
        steady = [place for place in self._weights if self._wasted[place] < _MOST_WASTED]
        if steady != self._weights:
            self._weights, self._packings = steady, {}

        # Hashing a matrix on each call costs more than packing it saves. Not so a convolution's weights.
        foreign = {place for place in steady if not can_be_sealed(args[place])}
        places = [place for place in steady if place not in foreign or args[place].ndim != 2]
        watch = Watch([args[place] for place in places])
        _note(_FOREIGN, [args[place] for place in foreign])
        _note(_SHARED, [args[places[each]] for each in watch.unsealed if places[each] not in foreign])
        run = native(self._module, {place: args[place] for place in places}, self._options)
        packing = self._packings[key := self._key(args)] = _Packing(places, watch, run)
        if steady:
            packing.owner = weakref.ref(
                args[steady[0]].untyped_storage(), lambda _: self._retire(key, steady)
            )
        return packing

    def _retire(self, key: int, causes: list[int]) -> None:
        packing = self._packings.pop(key, None)
        if packing is not None and packing.calls < _CALLS_THAT_PAY:
            self._wasted.update(causes)


_FOREIGN = "lie in memory that PyTorch does not own, such as a mapped file, and each call reads them anew"
_SHARED = "are also held by a state_dict, an array or an autograd graph, and each call reads them for changes"


def _note(case: str, weights: list[Any]) -> None:
    if sum(weight.nbytes for weight in weights) >= _BYTES_WORTH_A_LINE:
        log.warning("tenfold: %d weights %s; copy.deepcopy(model) would run faster", len(weights), case)


def _has_fixed_shape(node: Any) -> bool:
    return all(isinstance(size, int) for size in recorded(node).shape)


def native(module: Any, weights: Mapping[int, Any], options: Mapping[str, Any]) -> _Run:
    """Compiles the module with the arguments at some places fixed. The result still takes them all."""
    values, inputs, feeders = list[Any](), [], []
    value: Any
    for place, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if place in weights:
            value, fed = as_tensor(to_array(weights[place])), []
        else:
            value, fed = _argument(recorded(node), node.name) if node.users else (None, [])
        values.append(value)
        inputs += [placeholder for placeholder, _ in fed]
        feeders += [(place, feed) for _, feed in fed]

    results, missing, checks = convert(module, values)
    require_all(missing)
    given = module.graph.output_node().args[0]
    is_tuple = isinstance(given, tuple | list)
    outputs, finishers = zip(*map(_result, results, given if is_tuple else [given]), strict=True)
    model = compile(Graph(inputs, outputs, measured=checks), **options)

    def run(args: Sequence[Any]) -> Any:
        arrays = model(*[feed(args[place]) for place, feed in feeders])
        if len(finishers) > 1:
            return [finish(array) for finish, array in zip(finishers, arrays, strict=True)]
        return [finishers[0](arrays)] if is_tuple else finishers[0](arrays)

    return run


def _argument(like: Any, name: str) -> tuple[Any, list[tuple[Tensor, Callable[[Any], Any]]]]:
    """Its value in the graph, and the model's inputs for it, each with the function that feeds it."""
    if isinstance(like, NUMBER) and fixed(like) is not None:
        return fixed(like), []
    if isinstance(like, torch.SymInt):
        # An integer arrives as the size of an input with no elements, or as the difference of two.
        sizes = {1: size_from(like)} | ({-1: te.dim(f"-({like})", 1)} if may_be_negative(like) else {})
        fed = [
            (te.placeholder((n, 0), "bool", f"{name}:{sign}"), _as_size(sign)) for sign, n in sizes.items()
        ]
        return sum(sign * size for sign, size in sizes.items()), fed
    value = stand_in(like, name)
    if isinstance(like, NUMBER):
        number = te.placeholder((), value.dtype, name)
        return Expr(number[()]._raw, weak=True), [(number, np.asarray)]
    order = memory_order(like)
    if order == sorted(order):
        return value, [(value, to_argument)]
    stored = te.placeholder([value.shape[d] for d in order], value.dtype, name)
    return ops.transpose(stored, np.argsort(order).tolist()), [
        (stored, lambda x: to_argument(x.permute(order)))
    ]


def _as_size(sign: int) -> Callable[[int], Any]:
    return lambda number: np.empty((max(sign * number, 0), 0), bool)


def _result(value: Any, node: Any) -> tuple[Tensor, Callable[[Any], Any]]:
    """The model's output for it, laid out as in eager mode, and the function that makes that PyTorch's."""
    like = recorded(node)
    if isinstance(like, NUMBER):
        return as_tensor(value, FLOAT64 if isinstance(like, torch.SymFloat) else None), np.ndarray.item
    order = memory_order(like)
    if order == sorted(order):
        return value, to_torch
    inverse = np.argsort(order).tolist()
    return ops.transpose(value, order), lambda array: to_torch(array.transpose(inverse))
