"""Which worker gets a task."""

import heapq
from collections import Counter, OrderedDict

from feedline_core.schedule.messages import Inputs, Worker
from feedline_core.schedule.sizing import Pace

# Tasks open for each executor, so that none waits out a round trip.
_DEPTH = 2
# Late tasks in a row, for each executor, that bench a worker. One is only a cold start.
_BENCHED_AT = 3
# How many tasks each of the pool's executors ends before a benched worker is tried again.
_FIRST_REST, _LONGEST_REST = 32, 512


class Pool:
    """Faster workers take more tasks. One that is far slower than the others is benched, since
    the stream is in order, and all would wait for its few."""

    def __init__(self) -> None:
        self.workers: dict[int, Worker] = {}
        self.draining: set[int] = set()
        self.slots = 0
        self.memory = 0
        self._open: dict[int, int] = {}
        # Tier k holds the workers with k tasks for each executor, least recently chosen first.
        self._tiers: list[OrderedDict[int, None]] = [OrderedDict() for _ in range(_DEPTH)]
        self._late: Counter[int] = Counter()
        self._handicaps: dict[int, int] = {}  # In tiers.
        self._handicapped_slots = 0
        self._rests: dict[int, int] = {}
        self._benched: list[tuple[int, int]] = []  # A heap, by the count of tasks that it awaits.
        self._tasks_ended = 0

    def add(self, worker: Worker) -> None:
        self.workers[worker.incarnation] = worker
        self.slots += worker.slots
        self.memory += worker.memory
        self._open[worker.incarnation] = 0
        self._tiers[0][worker.incarnation] = None

    def remove(self, incarnation: int) -> None:
        self.drain(incarnation)
        self.draining.remove(incarnation)
        self.memory -= self.workers.pop(incarnation).memory
        del self._open[incarnation]

    def drain(self, incarnation: int) -> None:
        """It is chosen no more. The slow ones may be all that is left, so they start afresh."""
        if incarnation not in self.draining:
            for slow in list(self._handicaps):
                self._forgive(slow)
            self._late.pop(incarnation, None)
            self._benched.clear()
            self.draining.add(incarnation)
            self.slots -= self.workers[incarnation].slots
            self._rank(incarnation)

    @property
    def has_room(self) -> bool:
        return any(self._tiers)

    def choose(self, inputs: Inputs | None) -> int:
        """Among the least busy workers, one that holds the inputs if there is one."""
        tier = next(tier for tier in self._tiers if tier)
        holders = inputs.holders if inputs else ()
        if near := [holder for holder in holders if holder.worker.incarnation in tier]:
            return max(near, key=lambda holder: len(holder.chunks)).worker.incarnation
        return next(iter(tier))

    def started(self, incarnation: int) -> None:
        self._open[incarnation] += 1
        self._rank(incarnation)

    def ended(self, incarnation: int) -> None:
        self._open[incarnation] -= 1
        self._rank(incarnation)
        self._tasks_ended += 1
        while self._benched and self._benched[0][0] <= self._tasks_ended:
            if (rested := heapq.heappop(self._benched)[1]) in self._handicaps:
                self._handicap(rested, 1)

    def paced(self, incarnation: int, pace: Pace) -> None:
        if pace is Pace.ON_TIME and incarnation in self._late:
            self._forgive(incarnation)
        elif pace is Pace.LATE and incarnation not in self.draining:
            self._late[incarnation] += 1
            self._hold_back(incarnation)

    def _hold_back(self, incarnation: int) -> None:
        slots, handicap = self.workers[incarnation].slots, self._handicaps.get(incarnation, 0)
        rounds = self._late[incarnation] // slots
        if not handicap and (not rounds or 2 * (self._handicapped_slots + slots) > self.slots):
            return
        if rounds < _BENCHED_AT:
            self._handicap(incarnation, 1)
        elif handicap < _DEPTH:
            rest = self._rests.get(incarnation, _FIRST_REST)
            self._rests[incarnation] = min(4 * rest, _LONGEST_REST)
            heapq.heappush(self._benched, (self._tasks_ended + rest * self.slots, incarnation))
            self._handicap(incarnation, _DEPTH)

    def _forgive(self, incarnation: int) -> None:
        del self._late[incarnation]
        self._rests.pop(incarnation, None)
        self._handicap(incarnation, 0)

    def _handicap(self, incarnation: int, tiers: int) -> None:
        before = self._handicaps.pop(incarnation, 0)
        if tiers:
            self._handicaps[incarnation] = tiers
        self._handicapped_slots += (bool(tiers) - bool(before)) * self.workers[incarnation].slots
        self._rank(incarnation)

    def _rank(self, incarnation: int) -> None:
        for tier in self._tiers:
            tier.pop(incarnation, None)
        at = self._open[incarnation] // self.workers[incarnation].slots
        at += self._handicaps.get(incarnation, 0)
        if at < _DEPTH and incarnation not in self.draining:
            self._tiers[at][incarnation] = None
