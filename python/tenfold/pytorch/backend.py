"""`torch.compile(module, backend="tenfold")`.

Each run of supported operators is compiled, and the rest is eager.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch._functorch.aot_autograd import aot_module_simplified, make_boxed_func
from torch._subclasses.fake_tensor import unset_fake_temporarily

from tenfold.errors import InvalidModel, Unsupported
from tenfold.pytorch import recurrent, resizing
from tenfold.pytorch.compiled import Compiled, log
from tenfold.pytorch.importer import convert, kept_whole, listed, recorded, require_all, stand_in
from tenfold.pytorch.numbers import fixed
from tenfold.pytorch.partition import addressed_by_offset, partitioned

_OPTIONS = ("fallback", "target", "threads", "expansions", "dump_dir")
_ASSIGNS_DATA = (torch.ops.aten.shallow_copy_data_, torch.Tensor.set_, "set_")


def _compile_aten(module: Any, fallback: bool, options: Mapping[str, Any]) -> Any:
    inputs = list(module.graph.find_nodes(op="placeholder"))
    facts = torch._guards.TracingContext.get().fw_metadata
    written = {p for p, info in enumerate(facts.input_info) if info.mutates_data or info.mutates_metadata}
    weights = {inputs[p].name for p in facts.static_input_indices if p not in written}
    with unset_fake_temporarily():
        missing = convert(module, [stand_in(recorded(node), node.name) for node in inputs]).missing
    if missing and fallback:
        log.warning("tenfold: running in eager mode: %s", listed(missing))
    else:
        require_all(missing)
    addressed = addressed_by_offset(module.graph)
    offsets = {
        p: fixed(recorded(node).storage_offset()) for p, node in enumerate(inputs) if node in addressed
    }
    run = partitioned(module, missing, lambda part: Compiled(part, weights, options))
    return make_boxed_func(_at_offsets(offsets, run, module, fallback) if offsets else run)


def _at_offsets(offsets: Mapping[int, int | None], run: Any, module: Any, fallback: bool) -> Any:
    """`run` holds only for these arguments' offsets in their storage, which dynamo does not guard."""

    def checked(*args: Any) -> Any:
        if all(offset in (None, args[place].storage_offset()) for place, offset in offsets.items()):
            return run(*args)
        if not fallback:
            raise Unsupported("as_strided with an offset needs its input at the same place in its storage")
        return module(*args)

    return checked


def _for_gradients(module: Any, fallback: bool) -> Any:
    if not fallback:
        raise Unsupported("gradients are not supported: use torch.no_grad()")
    log.warning("tenfold: running in eager mode, since the call needs gradients; torch.no_grad() avoids that")
    return module.forward


def _needs_gradients(module: Any) -> bool:
    """Whether a result has them, or an argument that the graph has written to."""
    graph = module.graph
    results = [node.meta.get("example_value") for node in graph.output_node().all_input_nodes]
    arguments = [node.meta.get("example_value") for node in graph.find_nodes(op="placeholder")]
    changed = [value for value in arguments if isinstance(value, torch.Tensor) and value._version > 0]
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in results + changed)


def backend(module: Any, inputs: list[Any], *, options: Mapping[str, Any] | None = None) -> Any:
    """`options` go to `tenfold.compile`, but for "fallback": False forbids running in eager mode."""
    rest = {"threads": torch.get_num_threads(), **(options or {})}
    if unknown := [name for name in rest if name not in _OPTIONS]:
        raise InvalidModel(f"there is no option {unknown[0]!r}: choose from {', '.join(_OPTIONS)}")
    fallback = rest.pop("fallback", True)
    if _needs_gradients(module):
        return _for_gradients(module, fallback)
    recurrent.keep_whole(module)
    for node in module.graph.find_nodes(op="call_function", target=torch.nn.functional.interpolate):
        node.target = resizing.interpolate
    module.recompile()
    return aot_module_simplified(
        module,
        inputs,
        fw_compiler=lambda aten, _: make_boxed_func(_for_gradients(aten, fallback)),
        bw_compiler=lambda aten, _: make_boxed_func(aten.forward),
        inference_compiler=lambda aten, _: _compile_aten(aten, fallback, rest),
        decompositions=kept_whole(dict(core_aten_decompositions())),
        # PyTorch can trace an assignment to `.data` only as a write within the graph.
        keep_inference_input_mutations=any(node.target in _ASSIGNS_DATA for node in module.graph.nodes),
    )


backend._dynamo_backend_init = recurrent.allow_tracing  # type: ignore[attr-defined]
