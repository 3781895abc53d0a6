"""Names what holds a pipeline back: whichever part of it has had no time to spare."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from feedline.insight.stats import OpStats

WORKERS, ONE_EXECUTOR, TRAINER = "workers", "one executor", "trainer"

_SHORT_WAIT = 0.1  # As a share of the trainer's time.
_BUSY = 0.7  # As a share of what a part could do.
_TELLING_SECONDS = 0.2  # A stream's first tasks are tiny, and mostly round trips.


class Verdict(NamedTuple):
    bottleneck: str | None
    more_workers_help: bool
    advice: str


@dataclass(frozen=True)
class Usage:
    """The seconds of each kind, over one stretch of time."""

    stages: Sequence[Sequence[OpStats]]
    seconds: float
    waited: float
    executors: float
    crowded: float
    transit: float

    def ops_on(self, *places: str) -> list[OpStats]:
        return [op for stage in self.stages for op in stage if op.place in places]


_READY = False, "The data is ready when it is wanted. More workers would not help."
_PARTLY = True, "Its own steps take most of the time. distribute() would help to hide the rest."
_LOCAL = True, "It runs in this process. Workers would help: add distribute()."
_AFTER = False, "It runs in this process. More workers would not help: put it before distribute()."
_SERIAL = False, "It is serial. More workers would not help: move its heavy work into a map."
_SATURATED = True, "It keeps the executors busy. More workers would help."
_SHARED = True, "Other ranks or jobs share the executors. More workers would help."
_TRANSIT = (
    False,
    "Blocks spend longer on their way than in the making. More workers would not help: send "
    "fewer bytes, or run the workers nearer to the trainer.",
)
_NARROW = (
    False,
    "It has too few inputs at once to fill the executors. More workers would not help: cut its "
    "work into more parts, such as more files if they are compressed.",
)


def judge(usage: Usage) -> Verdict:
    here, there = usage.ops_on(TRAINER), usage.ops_on(WORKERS, ONE_EXECUTOR)
    if usage.waited < usage.seconds * _SHORT_WAIT:
        return Verdict(TRAINER, *_READY)
    if there and _work(here) < usage.waited / 2:
        return _judge_cluster(usage, there)
    if not here:
        return Verdict(None, False, "A shared cursor has no figures for its ops.")
    op = _slowest(here)
    if there:
        return Verdict(op.name, *_AFTER)
    # The trainer and the pipeline take turns, and the longer turn is to blame.
    if usage.waited < usage.seconds / 2:
        return Verdict(TRAINER, *_PARTLY)
    return Verdict(op.name, *(_SERIAL if op.is_serial else _LOCAL))


def _judge_cluster(usage: Usage, ops: list[OpStats]) -> Verdict:
    for stage in usage.stages:
        if stage and stage[-1].place == ONE_EXECUTOR and _work(stage) >= _BUSY * usage.seconds:
            return Verdict(_slowest(stage).name, *_SERIAL)
    busy, op = _BUSY * usage.executors * usage.seconds, _slowest(ops)
    if _work(ops) + usage.crowded >= busy:
        return Verdict(op.name, *(_SATURATED if _work(ops) >= busy else _SHARED))
    if usage.transit > _work(ops):
        if usage.seconds < _TELLING_SECONDS:
            return Verdict(None, False, "Too little has been read to tell.")
        return Verdict("network", *_TRANSIT)
    return Verdict(op.name, *(_SERIAL if op.is_serial else _NARROW))


def _work(ops: Sequence[OpStats]) -> float:
    return sum(op.seconds for op in ops)


def _slowest(ops: Sequence[OpStats]) -> OpStats:
    return max(ops, key=lambda op: op.seconds)
