"""Blocks of host memory that a server on this machine can map too.

A result's arrays view a block through a lease, and the block is used again once nothing refers to
that lease. A block that cannot be used again is retired: it becomes private memory at the same
address, and goes with its lease."""

import ctypes
import functools
import mmap
import os
import sys
import threading
import time
import weakref
from typing import Any

import numpy as np

# Some builds of Python lack these, and memfd_create.
_CLOEXEC_AND_SEALING, _ADD_SEALS, _SEAL_SHRINK, _MAP_FIXED, _MAP_POPULATE = 3, 1033, 2, 0x10, 0x8000

# Held while blocks are chosen or leased, and across a fork.
lock = threading.RLock()


class Lease:
    """Keeps a block from being used again or freed."""

    __array_interface__: dict[str, Any]

    def __init__(self, block: "Block"):
        self.block = block


class Block:
    gpu: int | None = None  # CUDA's number for the device that it is on
    retired = False
    descriptor = -1
    address = 0

    def __init__(self, size: int):
        self.size = size
        self.used_at = time.monotonic()
        self._lease: weakref.ref[Lease] | None = None

    def suits(self, size: int) -> bool:
        """One that is far too large would be held for a small result."""
        return size <= self.size < 8 * max(size, 1 << 20)

    def is_held(self) -> bool:
        return self._lease is not None and self._lease() is not None

    def lease(self) -> Lease:
        lease = Lease(self)
        self._lease = weakref.ref(lease)
        return lease

    def prepare(self) -> None:
        """Before it is written."""
        self.used_at = time.monotonic()

    def retire(self) -> None:
        self.retired = True
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


@functools.cache
def _libc() -> ctypes.CDLL:
    """Python's own mmap would keep a descriptor open for each result that is held."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


def _checked(value: int) -> int:
    if value == -1:
        raise MemoryError(f"cannot map shared memory: {os.strerror(ctypes.get_errno())}")
    return value


class _Pages:
    """What numpy takes for bytes at an address."""

    def __init__(self, address: int, size: int):
        self.__array_interface__ = array_interface(address, (size,), "|u1")


def array_interface(address: int, shape: tuple[int, ...], type: str) -> dict[str, Any]:
    return {"data": (address, False), "shape": shape, "typestr": type, "version": 3}


class HostBlock(Block):
    def __init__(self, size: int):
        super().__init__(size)
        self._libc = _libc()
        self.descriptor = _checked(self._libc.memfd_create(b"raymill", _CLOEXEC_AND_SEALING))
        _checked(self._libc.ftruncate(self.descriptor, ctypes.c_long(size)))
        _checked(self._libc.fcntl(self.descriptor, _ADD_SEALS, _SEAL_SHRINK))
        self.address = self._map(mmap.MAP_SHARED | _MAP_POPULATE)
        self.bytes = np.asarray(_Pages(self.address, size)).data  # lasts only as the block does
        with lock:
            _host_blocks.add(self)

    def _map(self, flags: int) -> int:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        return _checked(self._libc.mmap(self.address, self.size, access, flags, self.descriptor, 0))

    def leased_bytes(self) -> memoryview:
        lease = self.lease()
        lease.__array_interface__ = array_interface(self.address, (self.size,), "|u1")
        return np.asarray(lease).data

    def retire(self) -> None:
        with lock:
            if not self.retired and self.is_held():
                self._map(mmap.MAP_PRIVATE | _MAP_FIXED)
            super().retire()

    def __del__(self) -> None:
        if self.address:
            self._libc.munmap(self.address, self.size)
        # The collector may call this before that of its Loans, which then retires the block.
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            self._libc.close(descriptor)


_host_blocks: weakref.WeakSet[HostBlock] = weakref.WeakSet()


def _retire_held_blocks() -> None:
    """Otherwise a child's results would change with what its parent does to its own."""
    lock.acquire()
    for block in list(_host_blocks):
        if block.is_held():
            block.retire()


if sys.platform == "linux":
    os.register_at_fork(
        before=_retire_held_blocks, after_in_parent=lock.release, after_in_child=lock.release
    )
