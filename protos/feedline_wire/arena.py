"""Shared memory: a file with no name, so that it goes with the last process that holds it."""

import os
import tempfile
import weakref

from feedline_core.memory import Memory, map_file, memory_file, whole_pages
from feedline_core.resources import spill_folder

_CACHED_MAPPINGS = 1024


def anonymous_file(title: str) -> int:
    fd = memory_file(f"feedline-{title}")
    return unlinked_file() if fd is None else fd


def unlinked_file() -> int:
    with tempfile.TemporaryFile(dir=spill_folder()) as file:
        return os.dup(file.fileno())


class Arena:
    """Maps places of a file that it owns. Places are used again, so their mappings are kept."""

    def __init__(self, fd: int, *, populate: bool = True) -> None:
        self.fd = fd
        self._populate = populate
        self._mappings: dict[int, Memory] = {}
        weakref.finalize(self, os.close, fd).atexit = False

    def at(self, offset: int, size: int) -> Memory:
        memory = self._mappings.pop(offset, None)
        if memory is None or memory.size < size:
            memory = map_file(self.fd, offset, whole_pages(size), populate=self._populate)
        self._mappings[offset] = memory
        if len(self._mappings) > _CACHED_MAPPINGS:
            del self._mappings[next(iter(self._mappings))]
        return memory.view(size)
