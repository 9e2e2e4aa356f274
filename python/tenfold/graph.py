"""Graphs and their nodes."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable, Mapping, Sequence
from shutil import which
from typing import Any

from numpy.typing import DTypeLike

from tenfold import _compiler
from tenfold.calls import from_attributes
from tenfold.dtypes import INT64, holds, to_native
from tenfold.errors import InvalidModel
from tenfold.operands import as_list, as_tensor
from tenfold.types import Onnx
from tenfold.values import Expr, Size, Tensor, size_from

_FUSION_CLASSES = ("elementwise", "broadcast", "injective", "reduction", "contraction", "opaque")


class Node:
    """A step of a graph: a library operator or a primitive. All that it tells is derived from its formula."""

    def __init__(self, raw: _compiler.Node) -> None:
        self._raw = raw

    @property
    def op(self) -> str:
        """The operator's name, or the kind of primitive, such as "placeholder", "constant" or "compute"."""
        return self._raw.op()

    @property
    def attrs(self) -> dict[str, Any]:
        return from_attributes(self._raw.attributes())

    @property
    def inputs(self) -> list[Tensor | None]:
        """None stands for an optional input that was left out."""
        return [Tensor(raw) if raw.defined() else None for raw in self._raw.inputs()]

    @property
    def outputs(self) -> list[Tensor]:
        return list(map(Tensor, self._raw.outputs()))

    @property
    def reads(self) -> list[Tensor]:
        """The inputs whose elements it needs. Of the others it uses at most the shape."""
        return list(map(Tensor, self._raw.touched_inputs(False)))

    @property
    def writes(self) -> list[Tensor]:
        """The inputs that it updates: in place if nothing else needs them, and otherwise in a copy."""
        return list(map(Tensor, self._raw.touched_inputs(True)))

    @property
    def fusion_class(self) -> str:
        """One of "elementwise", "broadcast", "injective", "reduction", "contraction" and "opaque"."""
        return self._raw.fusion_class()

    @property
    def flops(self) -> Size:
        """Its operations, with a multiply-add as two."""
        return size_from(self._raw.flops())

    @property
    def bytes(self) -> Size:
        """The bytes that it must read and write, each once."""
        return size_from(self._raw.bytes_moved())

    @property
    def source(self) -> str:
        """The ONNX node, or the file and line, that it came from."""
        return self._raw.source()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.outputs[0].same_as(other.outputs[0])

    def __hash__(self) -> int:
        return self._raw.outputs()[0].serial()

    def __repr__(self) -> str:
        return f"<Node {self.op} -> {', '.join(map(repr, self.outputs))}>"


class Graph:
    """A model before compilation. It is immutable: each method that changes it gives a new one."""

    def __init__(
        self,
        inputs: Tensor | Iterable[Tensor],
        outputs: Tensor | Expr | Iterable[Tensor | Expr] | Mapping[str, Tensor | Expr],
        *,
        measured: Iterable[Tensor] = (),
    ) -> None:
        """`inputs` are placeholders.

        Outputs are named by the keys of a dict, or else output0, output1, ... `measured` names tensors whose
        size comes from data, where the outputs use that size without reading the tensor.
        """
        names = list(outputs) if isinstance(outputs, Mapping) else []
        results = as_list(outputs.values() if isinstance(outputs, Mapping) else outputs)
        if not results:
            raise InvalidModel("a graph needs an output")
        raw_inputs, raw_outputs = ([as_tensor(t)._raw for t in side] for side in (as_list(inputs), results))
        self._raw = _compiler.Graph(raw_inputs, raw_outputs, names, [tensor._raw for tensor in measured])

    @staticmethod
    def _wrap(raw: _compiler.Graph) -> Graph:
        graph = Graph.__new__(Graph)
        graph._raw = raw
        return graph

    @staticmethod
    def from_onnx(
        source: Onnx | Graph, *, dims: Mapping[str, int] | None = None, outputs: Sequence[str] | None = None
    ) -> Graph:
        """Reads a model. `dims` fixes named dimensions, and `outputs` names more values to return."""
        return Graph._wrap(_compiler.Graph.read(readable(source), checked_dims(dims), outputs))

    @staticmethod
    def from_json(text: str) -> Graph:
        """The inverse of `to_json`. Custom operators must be defined first."""
        return Graph._wrap(_compiler.Graph.from_json(text))

    @property
    def inputs(self) -> list[Tensor]:
        return list(map(Tensor, self._raw.inputs))

    @property
    def outputs(self) -> list[Tensor]:
        return list(map(Tensor, self._raw.outputs))

    @property
    def output_names(self) -> list[str]:
        return self._raw.output_names

    @property
    def nodes(self) -> list[Node]:
        """The nodes that the outputs need, inputs and constants too, each after those that it reads."""
        return list(map(Node, self._raw.nodes()))

    @property
    def symbols(self) -> list[str]:
        """The names of the dimensions that are not fixed."""
        return list(dict.fromkeys(map(str, self._raw.symbols())))

    @property
    def fusion_class(self) -> str:
        """The class that is hardest to fuse among its operations."""
        classes = [node.fusion_class for node in self.nodes if node.op not in ("placeholder", "constant")]
        return max(classes, key=_FUSION_CLASSES.index, default="elementwise")

    def substitute(self, /, **dims: int) -> Graph:
        """With these dimensions fixed."""
        return Graph._wrap(self._raw.substitute(checked_dims(dims)))

    def expand(
        self, target: str = "host", node: Node | None = None, *, expansions: Mapping[str, str] | None = None
    ) -> Graph:
        """With library nodes replaced by their best expansion for `target`, until only primitives are left.

        Given a `node`, only that is expanded, by one step. `expansions` chooses them by name, as in
        `compile`.
        """
        return Graph._wrap(
            self._raw.expand(target, dict(expansions or {}), None if node is None else node._raw)
        )

    def astype(self, dtype: DTypeLike, nodes: Iterable[Node] | None = None) -> Graph:
        """With all floats in `dtype`; or with only `nodes` computing in it, between casts."""
        chosen = None if nodes is None else [node._raw for node in as_list(nodes)]
        return Graph._wrap(self._raw.astype(to_native(dtype), chosen))

    def flops(self, /, **dims: int) -> Size:
        """The operations of one call: an int once no dimension is left, and otherwise an expression."""
        return size_from(self.substitute(**dims)._raw.flops())

    def bytes(self, /, **dims: int) -> Size:
        """The same for the bytes that its nodes would move if none were fused."""
        return size_from(self.substitute(**dims)._raw.bytes_moved())

    def to_json(self) -> str:
        """The graph as JSON, weights included."""
        return self._raw.to_json()

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return self._raw.to_dot()

    def __str__(self) -> str:
        return str(self._raw)

    __repr__ = __str__

    def _repr_svg_(self) -> str | None:
        """The picture that a notebook shows. Without Graphviz it shows the listing."""
        return which("dot") and subprocess.check_output(
            ["dot", "-Tsvg"], input=self.to_dot(), encoding="utf-8"
        )


def readable(source: Onnx | Graph) -> object:
    """A model in a form that the compiler reads."""
    if hasattr(source, "graph_signature"):
        from tenfold.pytorch.exported import graph_of

        return graph_of(source)._raw
    return source._raw if isinstance(source, Graph) else source


def checked_dims(dims: Mapping[str, int] | None) -> dict[str, int]:
    for name, size in (dims or {}).items():
        if not hasattr(size, "__index__") or not holds(INT64, size):
            raise InvalidModel(f"a dimension's size must be an int: got {name}={size!r}")
    return {name: int(size) for name, size in (dims or {}).items()}
