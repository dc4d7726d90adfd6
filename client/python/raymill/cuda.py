"""Memory on the caller's GPU that a server on this machine can use too, by CUDA's driver library.
Everything is done in a GPU's primary context, which PyTorch, CuPy and JAX share."""

import ctypes
import functools
import os
import re
import sys
import uuid
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from raymill import errors
from raymill.memory import Block

_PINNED = _POSIX_DESCRIPTOR = _ON_DEVICE = 1
_READ_WRITE = 3
_name_of_gpu = re.compile("cuda(?::([0-9]+))?").fullmatch


class _AllocationProperties(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("location", c_int),
        ("windows", c_void_p),
        ("flags", c_uint64),
    )


def _call(name: str, *arguments: Any) -> None:
    driver = _driver()
    if status := getattr(driver, name)(*arguments):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, byref(text))
        raise errors.NoCuda(f"{name} failed: {(text.value or b'unknown error').decode()}")


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise errors.NoCuda(f"device='cuda' needs NVIDIA's driver: {error}") from None
    if status := driver.cuInit(0):
        raise errors.NoCuda(f"CUDA has no GPU for this process: cuInit gave {status}")
    return driver


def number_of(device: object) -> int | None:
    """CUDA's number for the GPU that a call's `device` names, or None for the host."""
    if device is None or str(device) == "cpu":
        return None
    if not (named := _name_of_gpu(str(device))):
        raise ValueError(f"device is 'cuda', 'cuda:N' or 'cpu', not {device!r}")
    current = c_int()  # stays 0 in a thread that has not used CUDA
    _driver().cuCtxGetDevice(byref(current))
    return int(named[1]) if named[1] else current.value


class Gpu:
    """Its calls go in a `with`, which makes its context the thread's."""

    def __init__(self, number: int):
        device, identity, granule = c_int(), ctypes.create_string_buffer(16), c_size_t()
        self._context = c_void_p()
        _call("cuDeviceGet", byref(device), number)
        _call("cuDeviceGetUuid_v2", identity, device)
        _call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self.properties = _AllocationProperties(_PINNED, _POSIX_DESCRIPTOR, _ON_DEVICE, number)
        _call("cuMemGetAllocationGranularity", byref(granule), byref(self.properties), 0)
        self.uuid = str(uuid.UUID(bytes=identity.raw))
        self.granule = granule.value
        self.process = os.getpid()

    def __enter__(self) -> None:
        if self.process != os.getpid():
            raise errors.NoCuda("CUDA does not work after a fork; start the process with 'spawn'")
        _call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *_: object) -> None:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def copy(self, copies: list[tuple[int, int, int]]) -> None:
        """Each is to, from and a size, on the host or the GPU. They follow what the default stream
        has queued, and are done on return."""
        with self:
            for to, source, size in copies:
                _call("cuMemcpy", c_uint64(to), c_uint64(source), c_size_t(size))
            _call("cuStreamSynchronize", None)

    def download(self, address: int, size: int) -> np.ndarray:
        values = np.empty(size, np.uint8)
        self.copy([(values.ctypes.data, address, size)] if size else [])
        return values


gpu = functools.cache(Gpu)


class CudaBlock(Block):
    gpu: int

    def __init__(self, number: int, size: int):
        self.gpu, self._gpu, self._mapped = number, gpu(number), False
        super().__init__(-(-size // self._gpu.granule) * self._gpu.granule)
        handle, address, descriptor = c_uint64(), c_uint64(), c_int()
        length, none = c_size_t(self.size), c_uint64()
        with self._gpu:
            _call("cuMemCreate", byref(handle), length, byref(self._gpu.properties), none)
            try:
                _call("cuMemAddressReserve", byref(address), length, none, none, none)
                self.address = address.value
                _call("cuMemMap", address, length, none, handle, none)
                self._mapped = True
                access = (c_int * 3)(_ON_DEVICE, number, _READ_WRITE)
                _call("cuMemSetAccess", address, length, access, c_size_t(1))
                _call(
                    "cuMemExportToShareableHandle",
                    byref(descriptor),
                    handle,
                    _POSIX_DESCRIPTOR,
                    none,
                )
                self.descriptor = descriptor.value
            finally:
                _call("cuMemRelease", handle)  # the mapping keeps it

    def prepare(self) -> None:
        """Kernels may still be queued for a tensor that is gone, on any stream."""
        super().prepare()
        if self._lease is not None:
            with self._gpu:
                _call("cuCtxSynchronize")
            self._lease = None

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if is_finalizing() or not self.address:
            return
        self.retire()
        if self._gpu.process != os.getpid():
            return
        self.prepare()
        with self._gpu:
            if self._mapped:
                _call("cuMemUnmap", c_uint64(self.address), c_size_t(self.size))
            _call("cuMemAddressFree", c_uint64(self.address), c_size_t(self.size))


def copy_of(number: int, address: int, size: int) -> CudaBlock:
    """Of bytes on the host or on that GPU, in a block that is never lent."""
    block = CudaBlock(number, size)
    block.retire()
    gpu(number).copy([(block.address, address, size)])
    return block
