"""From a model in any form to native code, to text, or straight to its results."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tenfold import _compiler
from tenfold._runtime import Model
from tenfold.errors import InvalidModel, Unsupported
from tenfold.graph import Graph, checked_dims, readable
from tenfold.specialize import Call, NeedsCall, SpecializingModel, gathered
from tenfold.te.schedule import Schedule
from tenfold.types import Array, Feed, ModelProto, Onnx, Path


def compile(
    source: Onnx | Graph,
    *,
    target: str | Sequence[str] = "host",
    threads: int | None = None,
    device: int = 0,
    dims: Mapping[str, int] | None = None,
    schedule: Schedule | None = None,
    expansions: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    dump_dir: Path | None = None,
    kv_cache: bool = False,
) -> Model | SpecializingModel:
    """Compiles a model: a path, ONNX bytes, an `onnx.ModelProto`, a `Graph` or an `ExportedProgram`.

    A model whose code depends on its arguments, as when an input is an axis, compiles on first use.

    Args:
        target: "host", or an LLVM CPU name such as "x86-64-v3". Of a list, loading picks the best.
            For a GPU: "opencl", "cuda", or "cuda-sm90" and the like, which need no GPU to compile.
        threads: How much of the process's pool a call may use. It never changes the results.
        device: Which GPU to use. The first call opens it.
        dims: Named dimensions to fix. The others may differ in every call.
        schedule: A hand schedule for some stages of the graph.
        expansions: From an operator's name to the expansion to use for it.
        outputs: Named values to return after the model's own outputs.
        dump_dir: A folder to write the program to after each pass.
        kv_cache: Keep a decoder's pasts and presents in place. The model then runs through `new_cache()`.
    """
    # A model that compiles on first use must not see later changes to its file or to these.
    model = opened(source)
    target = target if isinstance(target, str) else tuple(target)
    dims, expansions, outputs = dict(dims or {}), dict(expansions or {}), list(outputs or ())

    def compile_for(call: Call) -> Model:
        graph, options = _prepare(model, target, dims, schedule, expansions, outputs, call)
        options.threads = threads or 0
        options.device = device
        options.kv_cache = kv_cache
        options.dump_dir = os.fspath(dump_dir or "")
        return _compiler.compile(graph, options)

    try:
        return compile_for(first := Call(None))
    except NeedsCall as need:
        reason = str(need)
    if kv_cache:
        raise Unsupported(f"kv_cache is not supported for a model whose code depends on {reason}")
    if isinstance(model, ModelProto):
        model = model.SerializeToString()  # Its owner may change it.
    elif isinstance(model, _compiler.ModelFile):
        model.read_external_data()
    return SpecializingModel(compile_for, first, reason)


def emit(
    source: Onnx | Graph,
    form: str,
    *,
    target: str = "host",
    dims: Mapping[str, int] | None = None,
    schedule: Schedule | None = None,
    expansions: Mapping[str, str] | None = None,
) -> str:
    """The model as text, in any form that `tenfold emit` knows, such as "graph", "loops", "llvm" or "asm"."""
    graph, options = _prepare(source, target, dims, schedule, expansions, None)
    return _compiler.emit(graph, form, options)


def interpret(source: Onnx | Graph, feed: Feed) -> dict[str, Array]:
    """Evaluates the model's formulas directly: slowly, but with nothing of the compiler in between."""
    call = Call(feed)
    graph, _ = _prepare(source, "host", None, None, None, None, call)
    names = [output.name for output in call.declared["output"]]
    return gathered(_compiler.interpret(graph, call.arrays), names, call.output_lengths)


def check(
    source: Onnx | Graph,
    feed: Feed,
    *,
    target: str = "host",
    expansions: Mapping[str, str] | None = None,
    tolerance: float | None = None,
) -> str | None:
    """Names the first node whose compiled result differs from the interpreter's, or gives None if none does.

    Floats may differ by `tolerance` times the largest in their tensor; the default depends on their type.
    """
    graph, options = _prepare(source, target, None, None, expansions, None, call := Call(feed))
    return _compiler.check(graph, call.arrays, options, tolerance)


def opened(source: Any) -> Any:
    """For a path, what its file holds now. Any other source stays as it is."""
    return _compiler.ModelFile(source) if isinstance(source, str | os.PathLike) else source


def _prepare(
    source: Onnx | Graph,
    target: str | Sequence[str],
    dims: Mapping[str, int] | None,
    schedule: Schedule | None,
    expansions: Mapping[str, str] | None,
    outputs: Sequence[str] | None,
    call: Call | None = None,
) -> tuple[_compiler.Graph, _compiler.Options]:
    options = _compiler.Options()
    options.target = target if isinstance(target, str) else ",".join(target)
    options.package_folders = [folder for folder in sys.path if os.path.isdir(f"{folder}/nvidia")]
    options.expansions = dict(expansions or {})
    if schedule is not None:
        if not isinstance(schedule, Schedule):
            raise InvalidModel(f"`schedule` must be a te.Schedule, not {type(schedule).__name__}")
        # A schedule belongs to the graph as it is, so the compiler changes the two together.
        options.schedule = schedule._raw
        options.dims, options.outputs = checked_dims(dims), list(outputs or ())
        dims = outputs = None
    return _compiler.Graph.read(readable(source), checked_dims(dims), outputs, call), options
