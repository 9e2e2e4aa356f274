"""Tenfold compiles a model into one native function.

model = tenfold.compile("model.onnx")
y = model(x)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tenfold.errors import Error, InternalError, InvalidInput, InvalidModel, Unsupported

# Each name loads its module on first use, so a process that only runs saved models never loads LLVM.
_HOMES = {
    "Graph": "_compiler",
    "Model": "_runtime",
    "Step": "types",
    "TensorSpec": "types",
    "compile": "compiler",
    "emit": "compiler",
    "interpret": "compiler",
    "load": "_runtime",
}

if TYPE_CHECKING:
    from tenfold._compiler import Graph
    from tenfold._runtime import Model, load
    from tenfold.compiler import compile, emit, interpret
    from tenfold.types import Step, TensorSpec
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'tenfold' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"tenfold.{_HOMES[name]}"), name)
        return globals()[name]


__version__ = "0.1.0"
__all__ = [
    "Error",
    "Graph",
    "InternalError",
    "InvalidInput",
    "InvalidModel",
    "Model",
    "Step",
    "TensorSpec",
    "Unsupported",
    "compile",
    "emit",
    "interpret",
    "load",
]


def __dir__() -> list[str]:
    return __all__
