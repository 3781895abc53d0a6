"""Has the kernel end a process group when this process ends, even by SIGKILL.

An executor dies with its supervisor anyway. What a user's function started would not, and a fork
would keep the shared memory and the spill file too.
"""

import contextlib
import fcntl
import os
import signal
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def lifeline(group: int) -> Iterator[None]:
    """Whichever end of a pipe closes first, the owner of the other gets its signal."""
    ends: tuple[int, ...] = ()
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The group may have gone already.
            for end in (ends := os.pipe()):
                fcntl.fcntl(end, fcntl.F_SETOWN, -group)
                fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    try:
        yield
    finally:
        for end in ends:
            os.close(end)
