"""Recurrent layers and attention.

Recurrent layers run in one direction, with ONNX's order of gates. In all of them `x` is [time, batch,
features], `w` is [gates * hidden, features] and `r` is [gates * hidden, hidden]. `bias` has the biases of `w`
and then those of `r`. States are [batch, hidden], and start from zeros by default. A sequence ends at its
entry in `lengths`, and its outputs are zeros from there on; if that is 0, so are its last states.

`activations` lists functions by their lower-case ONNX names, with commas between them. Each has its own entry
in `alphas` and in `betas`, where those are given; a NaN there stands for the default. What the gates pass to
their functions is first clipped to [-`clip`, `clip`].
"""

import math
from collections.abc import Sequence

from tenfold.calls import Reals, call, call_many
from tenfold.operands import as_int
from tenfold.values import Operand, Tensor


def _shared(
    reverse: bool, activations: str, alphas: Sequence[float], betas: Sequence[float], clip: float
) -> dict[str, object]:
    """The attributes that every recurrent layer has."""
    return {
        "reverse": bool(reverse),
        "activations": activations,
        "alphas": Reals(alphas),
        "betas": Reals(betas),
        "clip": float(clip),
    }


def rnn(
    x: Operand,
    w: Operand,
    r: Operand,
    bias: Operand | None = None,
    lengths: Operand | None = None,
    h: Operand | None = None,
    reverse: bool = False,
    activations: str = "tanh",
    alphas: Sequence[float] = (),
    betas: Sequence[float] = (),
    clip: float = math.inf,
) -> tuple[Tensor, ...]:
    """A plain recurrent layer over `x`, with weights `w` and `r` and `bias`, for sequences of `lengths`, from
    the state `h`, and backwards if `reverse`.

    It has one of `activations`, `alphas` and `betas`, and may `clip`. The results are the outputs, [time,
    batch, hidden], and the last state.
    """
    return call_many("rnn", x, w, r, bias, lengths, h, **_shared(reverse, activations, alphas, betas, clip))


def gru(
    x: Operand,
    w: Operand,
    r: Operand,
    bias: Operand | None = None,
    lengths: Operand | None = None,
    h: Operand | None = None,
    reverse: bool = False,
    activations: str = "sigmoid,tanh",
    alphas: Sequence[float] = (),
    betas: Sequence[float] = (),
    clip: float = math.inf,
    linear_before_reset: bool = False,
) -> tuple[Tensor, ...]:
    """Gated recurrent units, with the gates update, reset and candidate, and two `activations`.

    `x`, `w`, `r`, `bias`, `lengths`, `h`, `reverse`, `alphas`, `betas`, `clip` and the results are as for
    rnn. With `linear_before_reset`, as in PyTorch, the reset gate scales the product of the state and not the
    state.
    """
    return call_many(
        "gru",
        x,
        w,
        r,
        bias,
        lengths,
        h,
        **_shared(reverse, activations, alphas, betas, clip),
        linear_before_reset=bool(linear_before_reset),
    )


def lstm(
    x: Operand,
    w: Operand,
    r: Operand,
    bias: Operand | None = None,
    lengths: Operand | None = None,
    h: Operand | None = None,
    c: Operand | None = None,
    peepholes: Operand | None = None,
    reverse: bool = False,
    activations: str = "sigmoid,tanh,tanh",
    alphas: Sequence[float] = (),
    betas: Sequence[float] = (),
    clip: float = math.inf,
    input_forget: bool = False,
) -> tuple[Tensor, ...]:
    """Long short-term memory, with the gates input, output, forget and candidate, and three `activations`.

    `x`, `w`, `r`, `bias`, `lengths`, `h`, `reverse`, `alphas`, `betas` and `clip` are as for rnn. `c` is the
    first cell state, and the last is a third result. `peepholes`, [3 * hidden], lets the first three gates
    see the cell. With `input_forget`, the forget gate is 1 minus the input gate.
    """
    return call_many(
        "lstm",
        x,
        w,
        r,
        bias,
        lengths,
        h,
        c,
        peepholes,
        **_shared(reverse, activations, alphas, betas, clip),
        input_forget=bool(input_forget),
    )


def rotary_embedding(x: Operand, cosines: Operand, sines: Operand, interleaved: bool = False) -> Tensor:
    """`x`, [batch, heads, sequence, width], with pairs of its first elements turned by the angles that have
    `cosines` and `sines`, [batch, sequence, pairs].

    A pair is neighbours if `interleaved`, and otherwise `pairs` apart.
    """
    return call("rotary_embedding", x, cosines, sines, interleaved=bool(interleaved))


def update_cache(
    cache: Operand, update: Operand, starts: Operand, axis: int = -2, circular: bool = False
) -> Tensor:
    """A copy of `cache` with `update` written over it along `axis`, from the place that `starts` has for each
    sample on axis 0. With `circular`, places wrap around; otherwise one that is out of range fails the call.
    """
    return call("update_cache", cache, update, starts, axis=as_int(axis), circular=bool(circular))


def linear_attention(
    queries: Operand,
    keys: Operand,
    values: Operand,
    state: Operand,
    decay: Operand | None = None,
    rate: Operand | None = None,
    keep_states: bool = False,
) -> tuple[Tensor, ...]:
    """Attention by a recurrence on `state`, [batch, heads, key width, value width].

    For each token, the state's rows are multiplied by `decay`, if it is given, and gain `keys` times
    `values`; with `rate`, times that share of what the state doesn't yet give for the key. `queries`, [batch,
    tokens, heads, readers, key width], then read it. Keys and decay are [batch, tokens, heads, key width],
    values likewise, and the rate is [batch, tokens, heads]. Gives what was read, the last state and, with
    `keep_states`, the state after each token.
    """
    return call_many(
        "linear_attention", queries, keys, values, state, decay, rate, keep_states=bool(keep_states)
    )
