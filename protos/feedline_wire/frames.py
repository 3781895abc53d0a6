"""Bulk data as raw gRPC messages."""

import functools
from collections import deque
from collections.abc import Iterator
from typing import Any
from weakref import finalize

import numpy as np

from feedline_core.arrays import Array
from feedline_core.errors import SerializationError
from feedline_core.memory import Memory
from feedline_wire.limits import MAX_BLOCK_BYTES

FRAME_BYTES = 2 << 20
_POOLED_FROM_BYTES = 256 << 10
_POOLED_BUFFERS = 8
_LARGEST_KEPT_BYTES = 31 << 20


@functools.cache
def keep_freed_frames() -> None:
    """gRPC allocates each frame afresh, and glibc would give its pages back, to fault them in again
    for the next. It stops doing so for sizes up to the largest that it has seen freed."""
    np.empty(_LARGEST_KEPT_BYTES, np.uint8)


def frames_of(buffer: Any) -> Iterator[bytes]:
    keep_freed_frames()
    view = memoryview(buffer)
    for start in range(0, len(view), FRAME_BYTES):
        yield view[start : start + FRAME_BYTES].tobytes()


class Assembly:
    """Fills a buffer from frames."""

    def __init__(self, buffer: Array) -> None:
        keep_freed_frames()
        self.buffer = buffer
        self.missing = len(buffer)

    def add(self, frame: bytes) -> None:
        if not 0 < len(frame) <= self.missing:
            raise SerializationError(
                f"A frame is malformed: it has {len(frame)} bytes, with {self.missing} to come."
            )
        at = len(self.buffer) - self.missing
        self.buffer[at : at + len(frame)] = np.frombuffer(frame, np.uint8)
        self.missing -= len(frame)


class BufferPool:
    """Buffers that come back when their last view is dropped: fresh pages cost more than a copy."""

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=_POOLED_BUFFERS)

    def take(self, size: int) -> Array:
        if not 0 <= size <= MAX_BLOCK_BYTES:
            raise SerializationError(
                f"A block has at most {MAX_BLOCK_BYTES:,} bytes, not {size:,}."
            )
        if size < _POOLED_FROM_BYTES:
            return np.empty(size, np.uint8)
        store = self._spare.pop() if self._spare else None
        if store is None or not size <= len(store) <= 2 * size:
            store = np.empty(size + size // 8, np.uint8)
        memory = Memory(store.ctypes.data, size, store)
        finalize(memory, self._spare.append, store).atexit = False
        return memory.array()
