"""Maps part of a file into an array that holds no descriptor.

Python's `mmap` keeps a duplicate of the descriptor, and a trainer may keep more blocks than it may
open files.
"""

import ctypes
import mmap
import os
import weakref

import numpy as np

from feedline_core.arrays import Array

PAGE = mmap.ALLOCATIONGRANULARITY

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_FAILED = ctypes.c_void_p(-1).value
_MAP_FIXED = 0x10
_MFD_CLOEXEC = 1
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE


class Memory:
    """Bytes at an address. Every array made from it, and every view of those, keeps it alive."""

    def __init__(self, address: int, size: int, owner: object = None) -> None:
        self.address = address
        self.size = size
        self._owner = owner
        self.__array_interface__ = {
            "version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"
        }  # fmt: skip

    def array(self) -> Array:
        return np.asarray(self)

    def view(self, size: int) -> Memory:
        """The first bytes, as an object whose own lifetime can be watched."""
        return Memory(self.address, min(size, self.size), self)

    def discard(self) -> None:
        """Gives a shared file's pages back to the system, where it can."""
        if hasattr(mmap, "MADV_REMOVE"):
            _libc.madvise(self.address, self.size, mmap.MADV_REMOVE)

    def make_private(self, fd: int, offset: int) -> None:
        """Maps the same part of its file again, in place, so that writes no longer reach it."""
        _libc.mmap(self.address, self.size, _READ_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED, fd, offset)


def memory_file(name: str) -> int | None:
    """A descriptor of a file in memory, if the system has such files."""
    # Python has no `os.memfd_create` if it was built for old systems, as conda's is.
    if not hasattr(_libc, "memfd_create"):
        return None
    fd: int = _libc.memfd_create(name.encode(), _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return fd


def map_file(
    fd: int, offset: int, size: int, *, private: bool = False, populate: bool = False
) -> Memory:
    """`offset` is a multiple of `PAGE`. Writes to a `private` mapping do not reach the file."""
    flags = mmap.MAP_PRIVATE if private else mmap.MAP_SHARED
    if populate:  # One call is much cheaper than a fault for each page.
        flags |= getattr(mmap, "MAP_POPULATE", 0)
    address = _libc.mmap(None, size, _READ_WRITE, flags, fd, offset)
    if address == _FAILED:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    memory = Memory(address, size)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False
    return memory


def write_at(fd: int, offset: int, data: Array) -> None:
    """Through a mapping, a full disk would be a SIGBUS rather than an error."""
    done = 0
    while done < len(data):
        done += os.pwrite(fd, data[done:].data, offset + done)


def whole_pages(size: int) -> int:
    return -(-max(size, 1) // PAGE) * PAGE
