"""Builds the mock of CUDA in tests/cuda, and gives the tensors and streams of a library that runs on it."""

import ctypes
import enum
import functools
import os
import subprocess
import sys
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_void_p
from pathlib import Path

import numpy as np

SOURCE = Path(__file__).resolve().parents[1] / "cuda"
COMPILE = "g++ -std=c++20 -O1 -shared -fPIC"
CUDA = enum.IntEnum("DLDeviceType", {"CUDA": 2}).CUDA  # Libraries give it as an enum, not a plain int.


def headers():
    """The folder with cuda.h and nvrtc.h, from NVIDIA's wheels or its toolkit."""
    folders = [*(Path(folder, "nvidia/cu13/include") for folder in sys.path), Path("/usr/local/cuda/include")]
    return next((f for f in folders if (f / "cuda.h").exists() and (f / "nvrtc.h").exists()), None)


def build(folder):
    """Gives the environment in which a process finds the mock. It has two H100s and a later GPU."""
    texts = {"SOURCE": SOURCE, "BUILD": folder, "COMPILE": COMPILE}
    flags = [
        "-O0",
        "-Wall",
        f"-isystem{headers()}",
        *(f'-DMOCK_{name}="{text}"' for name, text in texts.items()),
    ]
    for library, files in {
        "libcuda.so.1": ["driver.cc", "threads.cc"],
        "libnvrtc.so.13": ["-DMOCK_NVRTC=13", "nvrtc.cc"],
        "libnvrtc.so.12": ["-DMOCK_NVRTC=12", "nvrtc.cc"],
    }.items():
        output = [f"-Wl,-soname,{library}", "-o", folder / library]
        subprocess.run([*COMPILE.split(), *flags, *files, *output], cwd=SOURCE, check=True)
    return os.environ | {
        "LD_LIBRARY_PATH": str(folder),
        "MOCK_CUDA_GPUS": "90 90 100",
        "MOCK_CUDA_BYTES": str(64 << 20),
    }


@functools.cache
def driver():
    library = ctypes.CDLL("libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


def calls(function):
    return driver().mock_calls(function.encode())


def call(function, *arguments, device=0):
    """In the device's context, which is current only meanwhile."""
    context = c_void_p()
    driver().cuDevicePrimaryCtxRetain(byref(context), device)
    driver().cuCtxPushCurrent_v2(context)
    status = getattr(driver(), function)(*arguments)
    driver().cuCtxPopCurrent_v2(byref(context))
    assert status == 0


def new_stream():
    call("cuStreamCreate", byref(stream := c_void_p()), 1)
    return stream.value


@contextmanager
def on_stream(stream):
    before, Tensor.current_stream = Tensor.current_stream, stream
    try:
        yield
    finally:
        Tensor.current_stream = before


Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device", c_int32), ("ndim", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_size_t)),
    )


class DLManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", c_void_p), ("deleter", Deleter))


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        *(("version", c_int32 * 2), ("context", c_void_p), ("deleter", Deleter)),
        *(("flags", c_size_t), ("tensor", DLTensor)),
    )


FromObject = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER(c_void_p))
CurrentStream = ctypes.CFUNCTYPE(ctypes.c_int, c_int32, c_int32, POINTER(c_void_p))
KINDS = {"i": 0, "u": 1, "f": 2, "b": 6}
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_kept = []


class ExchangeApi(ctypes.Structure):
    _fields_ = (
        *(("version", c_int32 * 2), ("older", c_void_p), ("allocator", c_void_p)),
        *(("from_object", FromObject), ("others", c_void_p * 2), ("current_work_stream", CurrentStream)),
    )


@FromObject
def _from_object(tensor, managed):
    managed[0] = tensor._export(DLManagedTensorVersioned, version=(1, 2))
    return 0


@CurrentStream
def _current_work_stream(device_type, device, stream):
    stream[0] = Tensor.current_stream
    return 0


class PlainTensor:
    """A view of a copy of `base` on a GPU. The copy is only queued, on the current stream.

    `exports` counts the consumers that hold it. If it is `temporary`, the last one's deleter overwrites it.
    """

    def __init__(self, base, view=lambda array: array, device=0, temporary=False):
        self.exports, self.temporary = 0, temporary
        self.base, self.device, self.stream = np.array(base), device, Tensor.current_stream
        self.view = view(self.base)
        self.address = c_size_t()
        if base.size:
            size = c_size_t(base.nbytes)
            call("cuMemAlloc_v2", byref(self.address), size, device=device)
            source = c_void_p(self.base.ctypes.data)
            call("cuMemcpyHtoDAsync_v2", self.address, source, size, c_void_p(self.stream), device=device)
        _kept.append(self)

    def _delete(self, _managed):
        if self.temporary and self.exports == 1:
            other, junk = c_void_p(new_stream()), np.full_like(self.base, 500)
            source, size = c_void_p(junk.ctypes.data), c_size_t(junk.nbytes)
            call("cuMemcpyHtoDAsync_v2", self.address, source, size, other)
            call("cuStreamSynchronize", other)
        self.exports -= 1

    def _export(self, kind, **fields):
        view, numbers = self.view, c_int64 * self.view.ndim
        shape, strides = numbers(*view.shape), numbers(*(stride // view.itemsize for stride in view.strides))
        offset = view.ctypes.data - self.base.ctypes.data if view.size else 0
        dtype = KINDS[view.dtype.kind], 8 * view.itemsize, 1
        tensor = DLTensor(self.address.value, CUDA, self.device, view.ndim, *dtype, shape, strides, offset)
        _kept.append(managed := kind(tensor=tensor, deleter=Deleter(self._delete), **fields))
        self.exports += 1
        return ctypes.addressof(managed)

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, *, stream):
        assert stream != 0, "DLPack forbids 0, which is ambiguous"
        if stream != (self.stream or 1):
            call("cuEventCreate", byref(event := c_void_p()), 2)
            call("cuEventRecord", event, c_void_p(self.stream))
            call("cuStreamWaitEvent", c_void_p(stream), event, 0)
            call("cuEventDestroy_v2", event)
        return _capsule(self._export(DLManagedTensor), b"dltensor", None)


class Tensor(PlainTensor):
    """Its library has the exchange table, and so says which stream is current, as PyTorch does."""

    current_stream = None
    _api = ExchangeApi((1, 2), from_object=_from_object, current_work_stream=_current_work_stream)
    _name = b"dlpack_exchange_api"
    __dlpack_c_exchange_api__ = _capsule(ctypes.addressof(_api), _name, None)

    def __dlpack__(self, *, stream):
        if self.device != 0:
            raise BufferError("like PyTorch's, this exports only from the current device")
        return super().__dlpack__(stream=stream)


def to_numpy(array):
    """Takes a tensor through DLPack on the current stream, and waits for that one alone."""
    stream = Tensor.current_stream
    capsule = array.__dlpack__(stream=stream or 1, max_version=(1, 0))
    tensor = DLManagedTensor.from_address(_pointer(capsule, b"dltensor")).tensor
    assert (tensor.device_type, tensor.device) == array.__dlpack_device__()
    kind = next(kind for kind, code in KINDS.items() if code == tensor.code)
    result = np.empty(tensor.shape[: tensor.ndim], f"{kind}{tensor.bits // 8}")
    if result.size:
        copy = c_void_p(result.ctypes.data), c_size_t(tensor.data), c_size_t(result.nbytes), c_void_p(stream)
        call("cuMemcpyDtoHAsync_v2", *copy, device=tensor.device)
        call("cuStreamSynchronize", c_void_p(stream), device=tensor.device)
    return result
