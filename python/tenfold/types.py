"""What models take and give, and the records that describe them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray


class DLPackTensor(Protocol):
    """Any array that speaks DLPack, such as NumPy's or PyTorch's."""

    def __dlpack__(self) -> Any: ...


@runtime_checkable
class ModelProto(Protocol):
    """An `onnx.ModelProto`, without a dependency on onnx."""

    def SerializeToString(self) -> bytes: ...


class ExportedProgram(Protocol):
    """A `torch.export.ExportedProgram`, without a dependency on torch."""

    @property
    def graph_signature(self) -> Any: ...


Array: TypeAlias = NDArray[Any]
Input: TypeAlias = DLPackTensor | np.generic | float | list[Any] | tuple[Any, ...]
Feed: TypeAlias = Mapping[str, Input]
Path: TypeAlias = str | os.PathLike[str]
Onnx: TypeAlias = Path | bytes | ModelProto | ExportedProgram


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. A dimension is a size, a name, or None if it has neither."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join('?' if d is None else str(d) for d in self.shape)}]"


@dataclass(frozen=True)
class Step:
    """A row of a profile: one kernel, the model's nodes that it computes, and its cost in one call."""

    name: str
    sources: tuple[str, ...]
    seconds: float
    flops: int
    bytes: int
