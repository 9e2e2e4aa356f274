"""Between PyTorch's tensors and NumPy's arrays, with no copies."""

from typing import Any

import numpy as np
import torch

from tenfold.dtypes import DType, as_dtype
from tenfold.errors import Unsupported
from tenfold.types import Array


def dtype_from(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    if name != "bool" and name.rstrip("123468") not in ("float", "bfloat", "int", "uint"):
        raise Unsupported(f"the type {name} is not supported")
    return as_dtype(name)


def to_array(tensor: Any) -> Array:
    plain = tensor.detach()
    array: Array = (
        plain.view(torch.int16).numpy().view(as_dtype("bfloat16"))
        if plain.dtype is torch.bfloat16
        else plain.numpy()
    )
    return array


def to_torch(array: Array) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
