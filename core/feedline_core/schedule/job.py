"""A job: one pipeline being read, by one reader or by the ranks that share its stages.

No reader ever waits for another. What the first has read is kept for the others within a budget;
one that falls further behind is evicted, and goes on from its anchors in a job of its own.

A cache is filled by a job too, its keeper, whose readers are other jobs.
"""

import bisect
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from feedline_core.notes import Notes, shifted
from feedline_core.ops.kinds import Indexed, Site
from feedline_core.places import Start
from feedline_core.schedule.anchors import anchor_of
from feedline_core.schedule.ledger import Ledger
from feedline_core.schedule.messages import Evicted, Tell
from feedline_core.schedule.order import Chunk
from feedline_core.schedule.pool import Pool
from feedline_core.schedule.scope import Scope
from feedline_core.schedule.seating import Seating
from feedline_core.schedule.sizing import Sizer

# The share of the workers' memory that a job's stages may fill with read-ahead.
_READ_AHEAD_SHARE = 8
# And the share that it may keep for ranks that lag.
_LAG_SHARE = 4


class Host(Protocol):
    pool: Pool
    keepers: dict[int, Job]

    def next_id(self) -> int: ...

    def retire(self, ledger: Ledger) -> None: ...

    def free(self, chunk: Chunk) -> None: ...


class Job:
    def __init__(
        self, id_: int, graph: str, root: Site, pass_id: int, start: Start, host: Host
    ) -> None:
        self.id = id_
        self.graph = graph
        self.pool = host.pool
        self.ledgers: dict[int, Ledger] = {}
        self.changes = self.changes_told = self.produced = 0
        self.notes = Notes()
        self.keepers: dict[Job, int] = {}  # With the site of its cache in this plan.
        self.readers: dict[Job, None] = {}
        self.seats = Seating()
        self.awaited: set[int] = set()  # The ranks that have yet to come.
        self.root = Scope(root, pass_id, self)
        self.is_starting = False
        self._host = host
        self._stages = sum(not isinstance(site.op, Indexed) for site in root.sites)
        self._sizers: dict[tuple[int, int], Sizer] = {}
        self._floor = self.seats.reached = start.position
        # The foremost reader's floors, each with what had been produced when it got there.
        self._progress: deque[tuple[int, int]] = deque()
        self.checks = {(mark.site, mark.pass_id): mark.check for mark in start.checks}
        if anchor := anchor_of(root, pass_id, start):
            self.root.resume(anchor)

    def can_serve(self, pass_id: int, position: int) -> bool:
        return pass_id == self.root.pass_id and self._floor <= position <= self.seats.reached

    def answers(self) -> Iterator[Tell]:
        for answer in self.seats.answers(self):
            self.is_starting = False
            yield answer
        if len(self.seats) + len(self.awaited) > 1 and self.seats:
            yield from self._evict_laggards()
        if self.seats and not self.awaited:
            self._floor = self.seats.last[0]
        self.root.trim(self._floor)

    def _evict_laggards(self) -> Iterator[Tell]:
        progress, front = self._progress, self.seats.front
        if not progress or (front > progress[-1][0] and self.produced > progress[-1][1]):
            progress.append((front, self.produced))
        oldest = self.produced - self.pool.memory // _LAG_SHARE
        for _ in range(bisect.bisect_left(progress, oldest, key=lambda each: each[1])):
            passed = min(progress.popleft()[0], front)
            if self._floor < passed:
                self.awaited.clear()
            while self.seats.last[0] < passed:
                self.seats.remove(reader := self.seats.last[1])
                yield Tell(reader, Evicted())

    def take_notes(self) -> Notes | None:
        for keeper, site in self.keepers.items():
            if theirs := keeper.take_notes():
                theirs.costs = shifted(theirs.costs, site - keeper.root.site.id)
                self.notes.add(theirs)
        return self.notes.take()

    def close(self) -> None:
        self.root.reset()
        for keeper in self.keepers:
            del keeper.readers[self]
            # A cache that failed is tried afresh by its next reader.
            if not keeper.readers and keeper.is_broken:
                keeper.close()
        self.keepers.clear()

    @property
    def is_broken(self) -> bool:
        return any(ledger.is_broken for ledger in self.ledgers.values())

    def kept(self, site: Site) -> Ledger | None:
        keeper = self._host.keepers[site.key]
        if keeper is self:
            return None
        self.keepers[keeper], keeper.readers[self] = site.id, None
        return keeper.root.ledger

    @property
    def budget(self) -> int:
        return self.pool.memory // (_READ_AHEAD_SHARE * self._stages)

    @property
    def is_busy(self) -> bool:
        return sum(ledger.running for ledger in self.ledgers.values()) >= self.pool.slots

    def enrol(self, ledger: Ledger) -> int:
        self.ledgers[id_ := self._host.next_id()] = ledger
        self.changed()
        return id_

    def retire(self, ledger: Ledger) -> None:
        del self.ledgers[ledger.id]
        self._host.retire(ledger)

    def sizer(self, site: Site, input: int = 0) -> Sizer:
        # It outlives the pass, so that the next one starts at full size.
        if (site.id, input) not in self._sizers:
            self._sizers[site.id, input] = Sizer(site.grain)
        return self._sizers[site.id, input]

    def free(self, chunk: Chunk) -> None:
        self._host.free(chunk)

    def changed(self) -> None:
        self.changes += 1
