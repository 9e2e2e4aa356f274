"""From a model in any form to native code, to text, or straight to its results."""

import os
from collections.abc import Mapping, Sequence

from tenfold import _compiler
from tenfold._compiler import Graph
from tenfold._runtime import Model
from tenfold.types import Array, Feed, Onnx, Path


def compile(
    source: Onnx | Graph,
    *,
    target: str = "host",
    threads: int | None = None,
    dims: Mapping[str, int] | None = None,
    expansions: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    dump_dir: Path | None = None,
) -> Model:
    """Compiles a model: a path, the bytes of an ONNX file, an `onnx.ModelProto` or a `Graph`.

    Args:
        target: "host", or an LLVM CPU name such as "x86-64-v3".
        threads: How much of the process's pool a call may use. It never changes the results.
        dims: Named dimensions to fix. The others may differ in every call.
        expansions: From an operator's name to the expansion to use for it.
        outputs: Named values of an ONNX model to return after its own outputs.
        dump_dir: A folder to write the program to after each pass.
    """
    options = _options(target, expansions)
    options.threads = threads or 0
    options.dump_dir = os.fspath(dump_dir or "")
    return _compiler.compile(Graph.from_onnx(source, dims=dims, outputs=outputs), options)


def emit(
    source: Onnx | Graph,
    form: str,
    *,
    target: str = "host",
    dims: Mapping[str, int] | None = None,
    expansions: Mapping[str, str] | None = None,
) -> str:
    """The model as text, in any form that `tenfold emit` knows, such as "graph", "loops", "llvm" or "asm"."""
    return _compiler.emit(Graph.from_onnx(source, dims=dims), form, _options(target, expansions))


def interpret(source: Onnx | Graph, feed: Feed) -> dict[str, Array]:
    """Evaluates the model's formulas directly: slowly, but with nothing of the compiler in between."""
    return _compiler.interpret(Graph.from_onnx(source), feed)


def _options(target: str, expansions: Mapping[str, str] | None) -> _compiler.Options:
    options = _compiler.Options()
    options.target = target
    options.expansions = dict(expansions or {})
    return options
