"""When to give up on a task."""

from collections import Counter

from feedline_core.schedule.messages import Cause

_ATTEMPTS = {Cause.ERROR: 1, Cause.CRASH: 3, Cause.UNREACHABLE: 100, Cause.STATE_LOST: 100}


class Attempts:
    """Counts the ways in which one piece of work has failed."""

    def __init__(self) -> None:
        self._failures: Counter[Cause] = Counter()

    def may_retry(self, cause: Cause) -> bool:
        self._failures[cause] += 1
        return self._failures[cause] < _ATTEMPTS[cause]
