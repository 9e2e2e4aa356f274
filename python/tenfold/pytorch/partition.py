"""Cuts a graph into runs of compiled and of eager operators."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx.passes.split_module import split_module

from tenfold.pytorch.importer import recorded
from tenfold.pytorch.tensors import is_dense


def _is_view(node: Any) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return getattr(node.target, "is_view", False) or node.target is torch.ops.aten._unsafe_view.default


def _base(node: Any) -> Any:
    return _base(node.args[0]) if _is_view(node) else node


def addressed_by_offset(graph: Any) -> set[Any]:
    """The nodes in whose storage an `as_strided` names a place. That depends on where in it they lie."""
    aten = torch.ops.aten
    return {
        _base(node.args[0])
        for target, place in [(aten.as_strided.default, 3), (aten.as_strided_scatter.default, 4)]
        for node in graph.find_nodes(op="call_function", target=target)
        if node.args[place:] not in ((), (None,))
    }


def _has_gaps(node: Any) -> bool:
    return isinstance(recorded(node), torch.Tensor) and not is_dense(recorded(node))


def _view_eagerly(graph: Any, eager: set[Any]) -> None:
    """Compiled code gives dense tensors of their own, so eager mode makes each view that must be a true one.

    That is one that an eager operator reads, and a result that has gaps or shares its memory.
    """

    def remade(node: Any) -> Any:
        if node in eager or node.op != "call_function" or not (_is_view(node) or _has_gaps(node)):
            return node
        copy = graph.node_copy(node, lambda source: remade(source) if (source,) == node.args[:1] else source)
        eager.add(copy)
        return copy

    for node in [node for node in graph.nodes if node in eager and node.target is not operator.getitem]:
        with graph.inserting_before(node):
            node.args, node.kwargs = torch.fx.node.map_arg((node.args, node.kwargs), remade)

    output = graph.output_node()
    sharers = Counter(map(_base, [*output.all_input_nodes, *graph.find_nodes(op="placeholder")]))
    with graph.inserting_before(output):
        output.args = torch.fx.node.map_arg(
            output.args, lambda node: remade(node) if _has_gaps(node) or sharers[_base(node)] > 1 else node
        )
    graph.eliminate_dead_code(lambda node: node in eager or node.is_impure())


def partitioned(module: Any, missing: Iterable[Any], compiled: Callable[[Any], Any]) -> Any:
    """A function like the module, in which `compiled` has replaced each run of supported operators."""
    eager = set(missing)
    _view_eagerly(module.graph, eager)
    results = module.graph.output_node().args[0]
    are_distinct = len(set(results)) == len(results) > 0
    if not eager and are_distinct and all(getattr(node, "op", None) == "call_function" for node in results):
        return compiled(module)

    # Even parts are compiled, and odd ones eager.
    parts, part = {}, 0
    for node in module.graph.nodes:
        if node.op == "call_function":
            parts[node] = part = part + (part % 2 != (node in eager))
    whole = split_module(
        module, None, lambda node: parts.get(node, 0), keep_original_order=True, keep_original_node_name=True
    )
    for name, child in list(whole.named_children()):
        if name.startswith("submod_"):
            is_even = int(name.removeprefix("submod_")) % 2 == 0
            delattr(whole, name)
            has_results = bool(child.graph.output_node().all_input_nodes)
            setattr(whole, name, compiled(child) if is_even and has_results else child.forward)
    return whole.forward
