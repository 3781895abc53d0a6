"""The file through which a supervisor sees into an executor: its beacon, and then its stacks."""

import mmap
import os
import time
import weakref

import numpy as np

from feedline_core.beacon import BEACON_BYTES, Beacon
from feedline_wire.arena import anonymous_file

_FIRST_REPORT_SECONDS = 20
_STACK_BYTES = 16 << 10


def beacon_in(fd: int) -> Beacon:
    return Beacon(np.frombuffer(mmap.mmap(fd, BEACON_BYTES), np.uint8))


class Watch:
    def __init__(self) -> None:
        self.fd = anonymous_file("watch")
        weakref.finalize(self, os.close, self.fd).atexit = False
        self.clear_stacks()
        self.beacon = beacon_in(self.fd)
        self.reset()

    def reset(self) -> None:
        self._seen, self._since, self._due = b"", time.monotonic(), _FIRST_REPORT_SECONDS

    def overdue(self) -> float:
        """The seconds that one element has taken, when it is time to say so, and else 0."""
        if (progress := self.beacon.progress) != self._seen:
            self.reset()
            self._seen = progress
        if (seconds := time.monotonic() - self._since) < self._due:
            return 0
        self._due *= 3
        return seconds

    def clear_stacks(self) -> None:
        os.ftruncate(self.fd, BEACON_BYTES)
        os.lseek(self.fd, 0, os.SEEK_END)  # The executor shares this offset.

    def stacks(self) -> str:
        return os.pread(self.fd, _STACK_BYTES, BEACON_BYTES).decode(errors="replace")
