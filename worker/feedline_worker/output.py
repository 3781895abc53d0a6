"""An executor's output. It writes to two pipes, and its supervisor cuts those into lines.

Log records go down the second pipe behind a marker, which keeps them in order with what is printed.
"""

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import Callable

from feedline_wire.printing import STDERR, STDOUT, Line, Throttle

_MARKER = b"\0feedline-log"
_LINE_CHARACTERS = 8000
_READ_BYTES = 64 << 10  # What a pipe holds, so one read empties it.
_UNENDED_BYTES = 1 << 17  # More than any record.


class LogForwarder(logging.Handler):
    """For the executor's root logger."""

    def __init__(self) -> None:
        super().__init__()
        self._pipe = open(os.dup(2), "wb")  # noqa: SIM115 - users' code may redirect the original

    def emit(self, record: logging.LogRecord) -> None:
        try:
            fields = self.format(record)[:_LINE_CHARACTERS], record.levelno, record.name
            self._pipe.write(b"%b%b\n" % (_MARKER, json.dumps(fields).encode()))
            self._pipe.flush()
        except Exception:
            self.handleError(record)


class Output:
    def __init__(self, tell: Callable[[list[Line]], None]) -> None:
        self._tell = tell
        self._throttle = Throttle()
        pipes = {level: os.pipe() for level in (STDOUT, STDERR)}
        self.stdout, self.stderr = pipes[STDOUT][1], pipes[STDERR][1]
        self._pipes = {level: ends[0] for level, ends in pipes.items()}
        self._unended = dict.fromkeys(pipes, b"")
        for level, pipe in self._pipes.items():
            os.set_blocking(pipe, False)
            asyncio.get_running_loop().add_reader(pipe, self._read, level)

    def flush(self) -> None:
        """Tells all that has been written so far."""
        for level in self._pipes:
            self._read(level, to_the_end=True)

    def _read(self, level: int, to_the_end: bool = False) -> None:
        data = self._unended[level]
        with contextlib.suppress(BlockingIOError):
            data += os.read(self._pipes[level], _READ_BYTES)
        if not data:
            return
        *ended, rest = data.split(b"\n")
        if rest and (to_the_end or len(rest) > _UNENDED_BYTES):
            ended, rest = [*ended, rest], b""
        self._unended[level] = rest
        admitted, notice = self._throttle.admit(len(ended))
        if lines := [line for each in ended[:admitted] for line in _lines(each, level)] + notice:
            self._tell(lines)

    def close(self) -> None:
        self.flush()
        pipes, self._pipes = self._pipes, {}
        for pipe in pipes.values():
            asyncio.get_running_loop().remove_reader(pipe)
        for fd in (*pipes.values(), self.stdout, self.stderr):
            os.close(fd)


def _lines(data: bytes, level: int) -> list[Line]:
    printed, marker, record = data.partition(_MARKER)
    # A progress bar draws over its line, of which only the last state is of use.
    text = printed.decode(errors="replace").rstrip("\r").rpartition("\r")[2]
    lines = [Line(text[:_LINE_CHARACTERS], level)] if text or not marker else []
    with contextlib.suppress(ValueError):  # Another thread's output may have cut into it.
        lines += [Line(*json.loads(record))] if marker else []
    return lines
