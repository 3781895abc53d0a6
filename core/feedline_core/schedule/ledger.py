"""The ledger: for one pass over one stage, its chunks, their positions and who holds them.

The ledger is the truth. A chunk that is lost is made again, and has to agree with it.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.failure import Failure
from feedline_core.errors import NondeterminismError
from feedline_core.notes import Notes
from feedline_core.ops.kinds import Site
from feedline_core.places import Start
from feedline_core.schedule.anchors import Anchor
from feedline_core.schedule.attempts import Attempts
from feedline_core.schedule.messages import Done, Failed, Inputs, Supply
from feedline_core.schedule.order import Chunk, Order, Spot
from feedline_core.schedule.pool import Pool
from feedline_core.schedule.sizing import TASK_SECONDS, Sizer

# What a chunk costs at least, so that a budget in bytes also bounds their number.
_LEAST_CHARGE = 16 << 10


class Pending(Exception):
    """The answer depends on work that is not done yet."""

    def __init__(self, ledger: Ledger, count: int) -> None:
        self.ledger = ledger
        self.count = count
        self.others: list[Pending] = []  # What the answer will depend on next.

    def demand(self) -> None:
        self.ledger.demand(self.count)
        for other in self.others:
            other.demand()


class Broken(Exception):
    """The answer depends on work that can never be done."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Upstream(Protocol):
    """A stage's input, read by position."""

    def count(self, n: int) -> int: ...

    def reach(self, start: int, stop: int, step: int = 1) -> int: ...

    def inputs_for(self, start: int, stop: int) -> Inputs: ...

    def trim(self, position: int) -> None: ...

    def reset(self) -> None: ...


class Books(Protocol):
    """What the ledgers of a job share."""

    pool: Pool
    notes: Notes
    produced: int  # The bytes of all chunks so far.
    checks: dict[tuple[int, int], Sequence[int]]  # By site and pass, from an earlier job.
    is_starting: bool  # Its first answer is still to come.

    @property
    def budget(self) -> int:
        """The bytes that each may read ahead."""

    @property
    def is_busy(self) -> bool:
        """Whether their running tasks are enough for every executor."""

    def enrol(self, ledger: Ledger) -> int:
        """Returns its id."""

    def retire(self, ledger: Ledger) -> None:
        """Forgets it and its tasks, and has the workers do the same."""

    def sizer(self, site: Site, input: int = 0) -> Sizer: ...

    def kept(self, site: Site) -> Ledger | None:
        """The ledger of a cache, unless it is this job that fills it."""

    def free(self, chunk: Chunk) -> None: ...

    def changed(self) -> None:
        """Says that something which was waiting may now go on."""


@dataclass(eq=False)
class Work:
    """A task to be: the inputs from `spot` up to `stop`."""

    spot: Spot
    stop: int
    repair: Chunk | None = None
    attempts: Attempts = field(default_factory=Attempts)


@dataclass(frozen=True)
class Proposal:
    work: Work
    start: int
    stop: int
    inputs: Inputs
    worker: int | None  # Where its iterator is parked.
    lane: int
    limit: int = 0
    input: int = 0
    resume: Start | None = None


class Ledger(ABC):
    def __init__(
        self, site: Site, pass_id: int, upstreams: Sequence[Upstream], books: Books,
        anchor: Anchor | None = None,
    ) -> None:  # fmt: skip
        self.site = site
        self._anchor = anchor
        self.pass_id = pass_id
        self._upstreams = upstreams
        self._books = books
        self._sizer = books.sizer(site)
        self._demand = 0  # Somebody waits for this many outputs.
        self._expected = 0  # Somebody soon will.
        self._floor = 0
        self._check = books.checks.pop((site.id, pass_id), ())
        self._begin()

    def _begin(self) -> None:
        self.id = self._books.enrol(self)
        self._order = self._new_order()
        self._chunks: dict[int, Chunk] = {}
        self._reported: dict[Spot, Chunk] = {}
        self._placed: deque[Chunk] = deque()
        self._unread: deque[Chunk] = deque()  # Placed, and reaching past the demand.
        self._unread_bytes = 0
        self._unplaced_bytes = 0
        self._running: set[Work] = set()
        self._failures: dict[Spot, Failure] = {}

    @abstractmethod
    def _new_order(self) -> Order: ...

    @abstractmethod
    def propose(self, has_room: bool) -> Proposal | None:
        """The next task to start. Without room in the pool, only one that is tied to a worker."""

    @abstractmethod
    def finish(self, work: Work, done: Done, worker: int) -> None: ...

    @abstractmethod
    def fail(self, work: Work, failed: Failed | None) -> None:
        """`failed` is `None` when the worker was lost."""

    @abstractmethod
    def lose(self, worker: int) -> None: ...

    @property
    @abstractmethod
    def check(self) -> Sequence[int]:
        """What a new ledger has to agree with, if this one is lost."""

    def evacuate(self, worker: int) -> bool:
        """Has the worker's chunks made again elsewhere. Returns whether that is still going on."""
        return False

    @abstractmethod
    def _input_floors(self) -> Sequence[int]:
        """The lowest position of each input that may be read again."""

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def stretch(self) -> float:
        return self._sizer.seconds / TASK_SECONDS

    @property
    def is_broken(self) -> bool:
        return bool(self._failures) or any(chunk.failure for chunk in self._chunks.values())

    def count(self, n: int) -> int:
        order = self._order
        if n <= order.placed or order.complete:
            return min(n, order.placed)
        if failure := self._failures.get(order.blocked_on):
            raise Broken(failure)
        raise Pending(self, n)

    def locate(self, positions: Ints) -> tuple[Supply, list[Chunk]]:
        self.count(stop := int(positions.max()) + 1)
        self.demand(stop)
        ids, rows = self._order.locate(positions)
        starts = np.flatnonzero(np.r_[True, (ids[1:] != ids[:-1]) | (rows[1:] != rows[:-1] + 1)])
        distinct, which = np.unique(ids[starts], return_inverse=True)
        chunks = [self._chunks[id_] for id_ in distinct.tolist()]
        for chunk in chunks:
            if chunk.holder is None:
                raise Broken(chunk.failure) if chunk.failure else Pending(self, 0)
        names = np.array([chunk.held_as for chunk in chunks])[which]
        return Supply(names, rows[starts], np.diff(starts, append=len(ids))), chunks

    def demand(self, count: int) -> None:
        if count > self._demand:
            self._demand = count
            self._forget_read()
            self._books.changed()

    def expect(self, count: int) -> None:
        self._expected = max(self._expected, count)

    def trim(self, floor: int) -> None:
        """Frees what lies wholly before `floor`, here and in the stages beneath."""
        self._floor = max(self._floor, floor)
        while self._placed and self._placed[0].end <= self._floor:
            self._drop(self._placed.popleft())
        self._order.trim(self._floor)
        for upstream, position in zip(self._upstreams, self._input_floors(), strict=True):
            upstream.trim(position)

    def _drop(self, chunk: Chunk) -> None:
        del self._chunks[chunk.id]
        self._books.free(chunk)

    def _record(self, chunk: Chunk, inputs: int | None) -> None:
        self._chunks[chunk.id] = self._reported[chunk.spot] = chunk
        self._unplaced_bytes += _charge(chunk)
        self._books.produced += _charge(chunk) if chunk.rows else 0
        self._place(inputs)

    def _place(self, inputs: int | None) -> None:
        for chunk in self._order.advance(self._reported, inputs):
            self._unplaced_bytes -= _charge(chunk)
            if not chunk.rows:
                self._drop(chunk)
                continue
            self._placed.append(chunk)
            self._unread.append(chunk)
            self._unread_bytes += _charge(chunk)
        self._forget_read()
        self._books.changed()

    def _forget_read(self) -> None:
        while self._unread and self._unread[0].end <= self._demand:
            self._unread_bytes -= _charge(self._unread.popleft())

    def _admits(self, spot: Spot, upcoming: bool) -> bool:
        """The task that the consumer waits for is always admitted; the budget stops only others."""
        order, budget = self._order, self._books.budget
        if order.complete or order.blocked_on in self._failures:
            return False
        if order.placed < self._demand and spot == order.blocked_on:
            return True
        # Reading ahead would take executors from the stages that the first element waits for.
        if self._books.is_starting and order.placed >= self._demand:
            return False
        wanted = order.placed < max(self._demand, self._expected)
        if not wanted and len(self._unread) + len(self._running) >= 2 * self._books.pool.slots:
            return False
        running = (len(self._running) + 1) * max(self._sizer.task_bytes, _LEAST_CHARGE)
        # Chunks from far ahead must not use up the budget of those that are needed next.
        return self._unread_bytes + running + (0 if upcoming else self._unplaced_bytes) <= budget

    @property
    def _subject(self) -> str:
        return self.site.op.label

    def _disagreement(self, what: str) -> Failure:
        return Failure.of_stream(
            NondeterminismError(
                f"{self._subject} was run again after a fault, and {what}. It, and "
                "each function before it, must depend only on its arguments and on Feedline's "
                "random numbers: not on the clock, a counter or changing files."
            )
        )


def _charge(chunk: Chunk) -> int:
    return max(chunk.nbytes, _LEAST_CHARGE)
