"""torch.nn's LSTM, GRU and RNN, each as one operator where PyTorch would unroll it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from tenfold import ops
from tenfold.errors import Unsupported
from tenfold.pytorch.elementwise import Table
from tenfold.values import Tensor

# Each one's layer, and the places that PyTorch has for the library's gates.
_KINDS: dict[str, tuple[Callable[..., tuple[Tensor, ...]], tuple[int, ...]]] = {
    "lstm": (ops.lstm, (0, 3, 1, 2)),
    "gru": (partial(ops.gru, linear_before_reset=True), (1, 0, 2)),
    "rnn_tanh": (partial(ops.rnn, activations="tanh"), (0,)),
    "rnn_relu": (partial(ops.rnn, activations="relu"), (0,)),
}


def _is_plain(
    params: Any, has_biases: bool, layers: int, dropout: float, train: bool, bidirectional: bool, _: bool
) -> bool:
    """With no dropout, and no projections."""
    return not (train and dropout) and len(params) == layers * (1 + bidirectional) * (2 + 2 * has_biases)


def _stack(kind: str, x: Tensor, state: Any, params: Any, *settings: Any) -> list[Tensor]:
    if not _is_plain(params, *settings):
        raise Unsupported("dropout and projections are not supported")
    has_biases, layers, _, _, bidirectional, batch_first = settings
    layer, gates = _KINDS[kind]
    ordered = (
        ops.concatenate([ops.split(p, [p.shape[0] // len(gates)] * len(gates))[gate] for gate in gates])
        for p in params
    )
    x, finals = ops.swapaxes(x, 0, 1) if batch_first else x, list[list[Tensor]]()
    for _ in range(layers):
        directions = []
        for reverse in (False, True)[: 1 + bidirectional]:
            w, r = next(ordered), next(ordered)
            bias = ops.concatenate([next(ordered), next(ordered)]) if has_biases else None
            firsts = [ops.pick(each, len(finals)) for each in (state if kind == "lstm" else [state])]
            outputs, *lasts = layer(x, w, r, bias, None, *firsts, reverse=reverse)
            directions.append(outputs)
            finals.append(lasts)
        x = ops.concatenate(directions, 2) if bidirectional else directions[0]
    return [ops.swapaxes(x, 0, 1) if batch_first else x, *map(ops.stack, zip(*finals, strict=True))]


def _results_like(x: Any, state: Any, params: Any, *settings: Any) -> tuple[Any, ...]:
    *_, bidirectional, batch_first = settings
    states = state if isinstance(state, list | tuple) else [state]
    steps, batch = (x.shape[1], x.shape[0]) if batch_first else x.shape[:2]
    outputs = x.new_empty(steps, batch, states[0].shape[2] * (1 + bidirectional))
    return outputs.transpose(0, 1) if batch_first else outputs, *(x.new_empty(each.shape) for each in states)


def _whole(kind: str) -> Any:
    """An operator like ATen's, which PyTorch does not decompose."""
    aten = getattr(torch.ops.aten, kind).input
    schema = str(aten._schema).removeprefix(f"aten::{kind}.input")
    whole = torch.library.custom_op(
        f"tenfold::{kind}", lambda *args: aten(*args), mutates_args=(), schema=schema
    )
    whole.register_fake(_results_like)
    return getattr(torch.ops.tenfold, kind).default


def _autocast_type(kind: str, state: Any) -> Any:
    """Of eager mode's results. A GRU mixes its state into them, and so does an LSTM unless oneDNN runs it."""
    dtype, onednn = torch.get_autocast_dtype("cpu"), torch.backends.mkldnn
    mixes = kind == "gru" or (kind == "lstm" and not (onednn.is_available() and onednn.enabled))
    return torch.promote_types(dtype, tree_leaves(state)[-1].dtype) if mixes else dtype


def _traced(kind: str) -> Callable[..., Any]:
    """The whole operator. Under autocast it works in float32, and its results get eager mode's type."""
    whole = _whole(kind)

    def layer(x: Any, state: Any, params: Any, *settings: Any) -> Any:
        if not torch.is_autocast_enabled("cpu") or x.dtype == torch.float64:
            return whole(x, state, params, *settings)
        with torch.autocast("cpu", enabled=False):
            results = whole(*tree_map(torch.Tensor.float, (x, state, params)), *settings)
        return tuple(result.to(_autocast_type(kind, state)) for result in results)

    return layer


_WHOLE = {getattr(torch, kind): _traced(kind) for kind in _KINDS}


def allow_tracing() -> None:
    """Dynamo otherwise leaves these modules to eager mode, and shows them to no back end."""
    torch._dynamo.config.allow_rnn = True


def keep_whole(module: Any) -> None:
    """For a graph from dynamo. A packed sequence has its batch sizes second, and so its weights fourth."""
    for node in module.graph.nodes:
        is_layer = node.op == "call_function" and node.target in _WHOLE and len(node.args) == 9
        if is_layer and isinstance(node.args[3], bool) and _is_plain(*node.args[2:]):
            node.target = _WHOLE[node.target]


RECURRENT: Table = {
    key: partial(_stack, kind) for kind in _KINDS for key in (f"{kind}.input", f"tenfold::{kind}")
}
