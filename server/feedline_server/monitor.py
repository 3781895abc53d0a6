"""Turns workers' heartbeats and trainers' readers into the cluster's status."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from feedline_core import __version__
from feedline_core.schedule.messages import Worker
from feedline_core.schedule.pool import Pool
from feedline_wire.status import ClusterStatus, Heartbeat, JobStatus, Memory, WorkerStatus

# Rates are means over this many heartbeats, which come once a second.
_WINDOW = 5
_STALE_SECONDS = 8
# The rest is headroom: workers that are all busy cannot show how many more are needed.
_TARGET_LOAD = 0.7


@dataclass(frozen=True)
class Reading:
    """One reader of a job, or one holder of a shared cursor."""

    job: str
    epoch: int
    ranks: int
    graphs: frozenset[str]  # Its own, and the one that runs its stages.


@dataclass
class _Rates:
    elements: float = 0
    nbytes: float = 0
    seconds: float = 0


class Monitor:
    def __init__(self, incarnation: int) -> None:
        self._incarnation = incarnation
        self._started = time.monotonic()
        self._beats: dict[int, deque[tuple[float, Heartbeat]]] = {}

    def heard(self, worker: int, beat: Heartbeat) -> None:
        self._beats.setdefault(worker, deque(maxlen=_WINDOW)).append((time.monotonic(), beat))

    def forget(self, worker: int) -> None:
        self._beats.pop(worker, None)

    def status(self, pool: Pool, readings: Iterable[Reading], trainers: int) -> ClusterStatus:
        by_graph: defaultdict[str, _Rates] = defaultdict(_Rates)
        workers = [
            self._worker(each, id_ in pool.draining, by_graph) for id_, each in pool.workers.items()
        ]
        jobs = list(_jobs(readings, by_graph))
        return ClusterStatus(
            __version__, self._incarnation, time.monotonic() - self._started, trainers,
            max(_workers_wanted(workers), int(bool(jobs))), workers, jobs,
        )  # fmt: skip

    def _worker(
        self, worker: Worker, draining: bool, by_graph: defaultdict[str, _Rates]
    ) -> WorkerStatus:
        """Adds its rates to `by_graph`. A frozen worker's fall to zero."""
        heard = self._beats.get(worker.incarnation, ())
        beats = [beat for at, beat in heard if at > time.monotonic() - _STALE_SECONDS]
        span, own = sum(beat.seconds for beat in beats) or 1, _Rates()
        for output in (output for beat in beats for output in beat.outputs):
            for rates in (own, by_graph[output.graph]):
                rates.elements += output.elements / span
                rates.nbytes += output.nbytes / span
                rates.seconds += output.seconds / span
        memory = heard[-1][1].memory if heard else Memory()
        return WorkerStatus(
            worker.name, worker.address, worker.incarnation, draining, worker.slots,
            sum(beat.busy_seconds for beat in beats) / span, own.elements, own.nbytes,
            memory.process_bytes, memory.block_bytes, worker.memory, memory.spilled_bytes,
        )  # fmt: skip


def _jobs(readings: Iterable[Reading], by_graph: defaultdict[str, _Rates]) -> Iterator[JobStatus]:
    jobs: defaultdict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        jobs[reading.job].append(reading)
    for name, readers in sorted(jobs.items()):
        rates = [by_graph[graph] for graph in {g for each in readers for g in each.graphs}]
        yield JobStatus(
            name, min(each.epoch for each in readers), len(readers), readers[0].ranks,
            sum(each.seconds for each in rates), sum(each.elements for each in rates),
            sum(each.nbytes for each in rates),
        )  # fmt: skip


def _workers_wanted(workers: list[WorkerStatus]) -> int:
    """Of the present mean size."""
    executors = sum(each.executors for each in workers)
    busy = sum(each.busy_executors for each in workers)
    return math.ceil(len(workers) * busy / (executors * _TARGET_LOAD)) if workers else 0
