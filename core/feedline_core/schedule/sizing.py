"""How large a task is. Sizes never change results."""

import enum
from collections import deque

from feedline_core.notes import CROWDED
from feedline_core.schedule.messages import Done

TASK_SECONDS = 0.04
_TASK_BYTES = 16 << 20
# Within these bounds, a budget is to hold a few tasks for each executor.
_BUDGETED_BYTES = 1 << 20, 32 << 20
_TASKS_IN_BUDGET = 4
_MAX_UNITS = 1 << 17
_GROWTH = 16
# Tasks grow with the pool, so that a reader or a dispatcher hears of no more than this many a
# second, until they are so long that a lost one would be felt.
_TASKS_PER_SECOND = 200
_MAX_TASK_SECONDS = 0.5
# They also grow as a stream goes on, since each costs a few milliseconds of messages. An executor
# that idles through the last one then loses at most this share of its time.
_SHARE_OF_STREAM = 1 / 16
_SETTLED_TASK_SECONDS = 0.2

_PACES_KEPT = 15
_ON_TIME, _LATE = 3, 6  # Times the median for each unit.
_LATE_SECONDS = TASK_SECONDS / 2


class Pace(enum.Enum):
    """How a task's time compares with that of others like it."""

    ON_TIME = enum.auto()
    UNCLEAR = enum.auto()
    LATE = enum.auto()


class Sizer:
    """Sizes tasks from the time and the bytes of those before."""

    def __init__(self, least: int = 1, most: int = _MAX_UNITS) -> None:
        self._least, self._most = min(least, most), most
        self.size = self._least
        self.task_bytes = 0
        self.seconds = TASK_SECONDS
        self._load = 0.0  # The share of an ideal task that one unit takes.
        self._units = 0.0  # How large the tasks were that showed this.
        self._worked = 0.0
        self._paces: deque[float] = deque(maxlen=_PACES_KEPT)

    def restart(self) -> None:
        self.size = self._least

    def measured(self, units: int, done: Done, slots: int = 1, budget: int = 0) -> Pace:
        units = max(units, 1)
        # A task waits for all of its reads at once, so a smaller one would wait as long.
        seconds = done.seconds - done.waited
        # Other jobs queue behind each task, so tasks stay short where executors are shared.
        is_shared = done.notes and any(each.name == CROWDED for each in done.notes.tallies)
        self._worked = 0 if is_shared else self._worked + seconds
        self.seconds = self._ideal_seconds(slots)
        load = max(seconds / self.seconds, done.nbytes / _ideal_bytes(slots, budget), 1e-9) / units
        # Small tasks are mostly overhead, so a reading counts by its units, and a full one alone.
        weight = 1 if units >= self.size else units / (units + self._units)
        self._load += (load - self._load) * weight
        self._units += (units - self._units) * weight
        ideal = min(int(1 / self._load), max(self.size, units * _GROWTH), self._most)
        self.size = max(ideal - ideal % self._least, self._least)
        self.task_bytes = done.nbytes * self.size // units
        return self._pace(units, seconds) if slots > 1 else Pace.UNCLEAR

    def _ideal_seconds(self, slots: int) -> float:
        if slots < 2:
            return TASK_SECONDS
        aged = min(self._worked / slots * _SHARE_OF_STREAM, _SETTLED_TASK_SECONDS)
        return max(TASK_SECONDS, aged, min(slots / _TASKS_PER_SECOND, _MAX_TASK_SECONDS))

    def _pace(self, units: int, seconds: float) -> Pace:
        self._paces.append(seconds / units)
        usual = units * sorted(self._paces)[(len(self._paces) - 1) // 2]
        if seconds <= _ON_TIME * usual:
            return Pace.ON_TIME
        return Pace.LATE if seconds > max(_LATE * usual, _LATE_SECONDS) else Pace.UNCLEAR


def _ideal_bytes(slots: int, budget: int) -> int:
    least, most = _BUDGETED_BYTES
    share = budget // (_TASKS_IN_BUDGET * max(slots, 1))
    return min(max(share, least), most) if budget else _TASK_BYTES


def tapered(size: int, left: int, slots: int, grain: int) -> int:
    """Towards a stream's end, smaller tasks keep every executor busy."""
    smaller = size if slots < 2 else max(min(size, left // slots), size // 8)
    return max(smaller - smaller % grain, min(grain, size))
