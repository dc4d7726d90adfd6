"""Arrays on a GPU, to and from other libraries by DLPack."""

import ctypes
import math
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

import numpy as np

from raymill import cuda
from raymill.memory import array_interface

_CUDA = 2
_DEFAULT_STREAM = 1
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}  # DLPack's codes, and numpy's
_CODES = {kind: code for code, kind in _KINDS.items()}
ALIGNMENT = 256  # as CUDA's own allocations have, and its libraries count on


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def _tensor_in(capsule: object) -> _Tensor:
    """It lasts as long as the capsule."""
    get_pointer = _GetPointer(("PyCapsule_GetPointer", ctypes.pythonapi))
    return _Tensor.from_address(get_pointer(capsule, b"dltensor"))


_GetPointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)


class Span:
    """Bytes on a GPU, which last as long as `owner`."""

    def __init__(self, gpu: int, address: int, size: int, owner: object):
        self.gpu, self.address, self.size, self.owner = gpu, address, size, owner

    def __len__(self) -> int:
        return self.size

    def download(self) -> memoryview:
        return cuda.gpu(self.gpu).download(self.address, self.size).data


class _Carrier:
    """Lets numpy make the capsule. Its deleter is C, so it is safe on any thread and at exit, where
    a ctypes callback is not. numpy never reads the memory."""

    def __init__(self, array: "CudaArray"):
        self.array = array
        self.__array_interface__ = array_interface(
            ALIGNMENT, array.shape, f"<u{array.dtype.itemsize}"
        )


class CudaArray:
    """A dense array on a GPU, complete on every stream. Give it to `torch.from_dlpack`,
    `cupy.from_dlpack` or `jax.dlpack.from_dlpack`, which share its memory. `numpy.asarray` copies
    it to the host."""

    def __init__(self, span: Span, dtype: np.dtype, shape: tuple[int, ...]):
        self.span = span
        self.dtype = dtype
        self.shape = shape

    def __repr__(self) -> str:
        return f"<raymill.CudaArray {self.dtype}{list(self.shape)} on {self.device}>"

    @property
    def device(self) -> str:
        return f"cuda:{self.span.gpu}"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return array_interface(self.span.address, self.shape, self.dtype.str)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.span.gpu

    def __dlpack__(
        self,
        stream: object = None,
        *,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"the array is on {self.device}; take it there, and then copy it")
        capsule = np.asarray(_Carrier(self)).__dlpack__()
        tensor = _tensor_in(capsule)
        tensor.data, tensor.byte_offset = self.span.address, 0
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code = _CODES[self.dtype.kind]
        return capsule

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError(f"the array is on {self.device}, so numpy needs a copy")
        return np.asarray(np.frombuffer(self.span.download(), self.dtype), dtype).reshape(
            self.shape
        )


def is_on_gpu(given: Any) -> bool:
    try:
        return bool(given.__dlpack_device__()[0] == _CUDA)
    except (AttributeError, BufferError):  # the second for an array that lies on several
        return False


def _is_dense(tensor: _Tensor, shape: tuple[int, ...]) -> bool:
    return not tensor.strides or all(
        size == 1 or tensor.strides[axis] == math.prod(shape[axis + 1 :])
        for axis, size in enumerate(shape)
    )


def take(given: Any) -> CudaArray:
    """Another library's array. Work on the default stream follows whatever is writing it."""
    if hasattr(given, "detach"):  # PyTorch exports neither a gradient's input nor a dense copy
        given = given.detach().contiguous()
    capsule = given.__dlpack__(stream=_DEFAULT_STREAM)
    tensor = _tensor_in(capsule)
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise TypeError(f"cannot send an array of {given.dtype}; convert it to float32")
    dtype = np.dtype(f"<{_KINDS[tensor.code]}{tensor.bits // 8}")
    size = math.prod(shape) * dtype.itemsize
    if size and not _is_dense(tensor, shape):
        return take(given.copy(order="C"))
    span = Span(tensor.device_id, (tensor.data or 0) + tensor.byte_offset, size, capsule)
    return CudaArray(span, dtype, shape)


def upload(values: np.ndarray, gpu: int) -> CudaArray:
    span = Span(gpu, 0, 0, None)
    if values.size:
        dense = np.ascontiguousarray(values)
        block = cuda.copy_of(gpu, dense.ctypes.data, dense.nbytes)
        span = Span(gpu, block.address, dense.nbytes, block.lease())
    return CudaArray(span, values.dtype, values.shape)
