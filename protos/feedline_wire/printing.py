"""What users' code prints and logs on a worker, on its way to the trainer's own streams."""

import contextlib
import logging
import sys
import time
from dataclasses import dataclass

STDOUT, STDERR = -1, -2  # In place of a log record's level.

_BURST = 200
_LINES_PER_SECOND = 20
_NOTICE_SECONDS = 10


@dataclass(frozen=True)
class Line:
    text: str
    level: int
    logger: str = ""


@dataclass(frozen=True)
class Printed:
    graph: str
    source: str
    lines: list[Line]


class Throttle:
    """Lets a burst of lines through, and then a few each second."""

    def __init__(self) -> None:
        self._allowance = float(_BURST)
        self._counted_at = time.monotonic()
        self._noticed_at = self._counted_at - _NOTICE_SECONDS
        self._dropped = 0

    def admit(self, count: int) -> tuple[int, list[Line]]:
        """How many of these lines may pass and, now and then, a line on those that may not."""
        before, self._counted_at = self._counted_at, time.monotonic()
        earned = (self._counted_at - before) * _LINES_PER_SECOND
        self._allowance = min(self._allowance + earned, _BURST)
        admitted = min(count, int(self._allowance))
        self._allowance -= admitted
        self._dropped += count - admitted
        if not self._dropped or self._counted_at < self._noticed_at + _NOTICE_SECONDS:
            return admitted, []
        dropped, self._dropped, self._noticed_at = self._dropped, 0, self._counted_at
        notice = f"Output is limited to {_LINES_PER_SECOND} lines a second: dropped {dropped:,}."
        return admitted, [Line(notice, logging.WARNING, "feedline")]


_throttle = Throttle()  # Each executor has its own too, but there may be thousands of those.


def show(printed: Printed) -> None:
    admitted, notice = _throttle.admit(len(printed.lines))
    for line in (*printed.lines[:admitted], *notice):
        if line.level < 0:
            with contextlib.suppress(OSError, ValueError):  # The stream may have been closed.
                stream = sys.stdout if line.level == STDOUT else sys.stderr
                print(f"[{printed.source}] {line.text}\n", end="", file=stream, flush=True)
        else:
            logging.getLogger(line.logger).log(line.level, "[%s] %s", printed.source, line.text)
