"""Tenfold compiles a model into one native function.

model = tenfold.compile("model.onnx")
y = model(x)
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tenfold.errors import Error, InternalError, InvalidInput, InvalidModel, Unsupported

# Each name loads its module on first use, so a process that only runs saved models never loads LLVM.
_HOMES = {
    "Cache": "_runtime",
    "CustomOp": "custom",
    "DeviceArray": "_runtime",
    "Graph": "graph",
    "Model": "_runtime",
    "Node": "graph",
    "Step": "types",
    "Tensor": "values",
    "TensorSpec": "types",
    "check": "compiler",
    "compile": "compiler",
    "custom_op": "custom",
    "emit": "compiler",
    "interpret": "compiler",
    "jit": "tracing.jit",
    "load": "_runtime",
}

if TYPE_CHECKING:
    from tenfold import ops, te
    from tenfold._runtime import Cache, DeviceArray, Model, load
    from tenfold.compiler import check, compile, emit, interpret
    from tenfold.custom import CustomOp, custom_op
    from tenfold.graph import Graph, Node
    from tenfold.tracing.jit import jit
    from tenfold.types import Step, TensorSpec
    from tenfold.values import Tensor
else:

    def __getattr__(name):
        needs_compiler = name in __all__ and _HOMES.get(name) not in ("_runtime", "types")
        if needs_compiler and find_spec("tenfold._compiler") is None:
            raise Unsupported(f"tenfold.{name} needs the compiler, and this build has only the runtime")
        if name in ("ops", "te"):
            return import_module(f"tenfold.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'tenfold' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"tenfold.{_HOMES[name]}"), name)
        return globals()[name]


__version__ = "0.1.0"
__all__ = [
    "Cache",
    "CustomOp",
    "DeviceArray",
    "Error",
    "Graph",
    "InternalError",
    "InvalidInput",
    "InvalidModel",
    "Model",
    "Node",
    "Step",
    "Tensor",
    "TensorSpec",
    "Unsupported",
    "check",
    "compile",
    "custom_op",
    "emit",
    "interpret",
    "jit",
    "load",
    "ops",
    "te",
]


def __dir__() -> list[str]:
    return __all__
