"""Between PyTorch's tensors and Tenfold's arrays, with no copies.

`Tensor.numpy()` is never used: it leaves a tensor unable to be resized, and counts as a write to it.
"""

import ctypes
import functools
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

from tenfold.dtypes import DType, as_dtype
from tenfold.errors import Unsupported
from tenfold.types import Array

to_argument = functools.partial(torch._C._to_dlpack_versioned, read_only=True)


def dtype_from(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    if name != "bool" and name.rstrip("123468") not in ("float", "bfloat", "int", "uint"):
        raise Unsupported(f"the type {name} is not supported")
    return as_dtype(name)


def bytes_of(tensor: Any) -> Array:
    """The memory from its first element to its last. It does not keep the tensor alive."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    count = (last + 1) * tensor.itemsize if tensor.numel() else 0
    return np.asarray((ctypes.c_uint8 * count).from_address(tensor.const_data_ptr()))


def to_array(tensor: Any) -> Array:
    """It does not keep the tensor alive."""
    strides = [stride * tensor.itemsize for stride in tensor.stride()]
    return np.ndarray(tensor.shape, dtype_from(tensor.dtype), bytes_of(tensor), strides=strides)


def to_torch(array: Array) -> Any:
    if array.dtype.kind == "V":  # NumPy's kind for bfloat16.
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def memory_order(like: Any) -> list[int]:
    """The axes from outermost to innermost."""
    return sorted(range(like.ndim), key=lambda d: -optimization_hint(like.stride(d)) or -(2**62))


def is_dense(like: Any) -> bool:
    """Whether its elements fill a range of memory, each once. Symbolic sizes are judged by their examples."""
    expected = 1
    for d in reversed(memory_order(like)):
        size = optimization_hint(like.shape[d])
        if size > 1 and optimization_hint(like.stride(d)) != expected:
            return False
        expected *= max(size, 1)
    return True
