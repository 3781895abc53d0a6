"""The reader: asks any worker for some positions of the root, and hands the blocks out in order.

It is pure, like the scheduler. Over a static graph it needs nobody's word; otherwise it asks the
scheduler for ranges whose inputs are at hand. If a worker is lost, it asks another for the same.
"""

import heapq
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from feedline_core.blocks.block import Block
from feedline_core.notes import Notes
from feedline_core.ops.kinds import Site
from feedline_core.places import Start, Trail
from feedline_core.schedule.anchors import start_after
from feedline_core.schedule.attempts import Attempts
from feedline_core.schedule.messages import (
    Ask,
    Done,
    Ended,
    Failed,
    Inputs,
    Located,
    Relocate,
    Run,
    Task,
)
from feedline_core.schedule.pool import Pool
from feedline_core.schedule.sizing import Sizer, tapered
from feedline_core.schedule.window import Window

Request = Run | Ask | Relocate

# One of many ranks keeps twice its share of a large pool busy, but never fewer executors than this.
_LEAST_SHARE = 64


@dataclass(order=True)
class _Range:
    start: int
    stop: int
    inputs: Inputs = field(compare=False)
    trail: Trail = field(compare=False)


class Reader:
    """Tell it what has happened, then carry out its `requests()`."""

    def __init__(
        self, graph: str, root: Site, pass_id: int, start: Start, ids: Iterator[int],
        window: Window | None, origins: bool = False, sizer: Sizer | None = None, ranks: int = 1,
    ) -> None:  # fmt: skip
        """Without a window it starts a block only when the consumer is waiting for it."""
        self._ranks = ranks
        self.pool = Pool()
        self._start, position = start, start.position
        self._trail: Trail = ()  # Of the block before `received`.
        self.position = position  # Of the next element to hand out.
        self.received = position  # Of the first that has not arrived.
        self.notes = Notes()
        self._graph, self.root, self._pass_id, self._origins = graph, root, pass_id, origins
        self._ids = ids
        self._window = window
        self._sizer = sizer or Sizer(root.grain)
        self._located = position
        self._asked = 0
        self._relocating = 0
        self._told_floor = position
        self._queued: list[_Range] = []
        self._running: dict[int, tuple[int, _Range]] = {}
        self._ready: dict[int, tuple[Block, int]] = {}
        self._ready_bytes = 0
        self._attempts: dict[int, Attempts] = {}
        self._retries: list[Relocate] = []
        self._end = Ended(root.length) if root.static and root.length >= 0 else None
        self._stop: Ended | None = None
        self._waiting = False

    @property
    def has_ended(self) -> bool:
        return self._end is not None and self._end.position <= self.position

    @property
    def start(self) -> Start:
        """Where a new job is to go on."""
        if self.received == self._start.position:
            return self._start
        start = start_after(self.root, self._pass_id, self.received - 1, self._trail)
        return replace(start, checks=[replace(m, parts=()) for m in self._trail if m.check])

    def pop(self) -> Block | Ended | None:
        """The next block, the end, or `None` if the consumer has to wait."""
        if self.has_ended:
            return self._end
        if self.position not in self._ready:
            if self._window and not self._waiting and self._ready:
                self._window.ran_dry()
            self._waiting = True
            return None
        block, nbytes = self._ready.pop(self.position)
        self.position += len(block)
        self._ready_bytes -= nbytes
        if self._window and not self._ready and not self._waiting:
            self._window.ran_dry()
        self._waiting = False
        return block

    def hear(self, message: Located | Ended) -> None:
        self.notes.add(message.notes)
        start = message.start if isinstance(message, Located) else message.position
        if start < self._located:
            self._relocating -= 1
        else:
            self._asked -= 1
        if isinstance(message, Ended):
            self._end_at(message)
        else:
            self._located = max(self._located, message.stop)
            span = _Range(message.start, message.stop, message.inputs, message.trail)
            heapq.heappush(self._queued, span)

    def task_done(self, done: Done, block: Block) -> None:
        worker, _ = self._running.get(done.task, (0, None))
        if span := self._ended(done.task):
            self.notes.add(done.notes)
            budget = self._window.budget if self._window else 0
            self.pool.paced(worker, self._sizer.measured(len(block), done, self._slots, budget))
            self._attempts.pop(span.start, None)
            self._ready[span.start] = replace(block, trail=span.trail), done.nbytes
            self._ready_bytes += done.nbytes
            while self.received in self._ready:
                block = self._ready[self.received][0]
                self.received, self._trail = self.received + len(block), block.trail

    def task_failed(self, failed: Failed) -> None:
        if span := self._ended(failed.task):
            if self._attempts.setdefault(span.start, Attempts()).may_retry(failed.cause):
                self._retry(span)
            else:
                self._end_at(Ended(span.start, failed.failure))

    def worker_left(self, worker: int) -> None:
        for task in [task for task, (where, _) in self._running.items() if where == worker]:
            self._retry(self._running.pop(task)[1])
        self.pool.remove(worker)

    def evicted(self) -> None:
        """The checks reach as far as the job's foremost reader, which may be far ahead."""
        self._trail = [replace(mark, check=()) for mark in self._trail]
        self.scheduler_lost()

    def scheduler_lost(self) -> None:
        """Forgets all that came from the old ledgers. A new job goes on from `start`."""
        if self.root.static:
            return
        for task in list(self._running):
            self._ended(task)
        for start in [start for start in self._ready if start >= self.received]:
            self._ready_bytes -= self._ready.pop(start)[1]
        self._queued, self._retries, self._attempts = [], [], {}
        self._located, self._asked, self._relocating = self.received, 0, 0
        if self._end and self._end.position > self.received and self._end is not self._stop:
            self._end = None

    def requests(self) -> list[Request]:
        requests: list[Request] = [*self._retries]
        self._relocating += len(self._retries)
        self._retries = []
        wanted = 0
        # Each question costs the scheduler a message, so it waits to ask for several.
        if not self.root.static and self._underway > self._slots * 3 // 2:
            return requests + self._runs()
        while not (self._end and self._end.position <= self._located) and self._has_room():
            self._asked += 1
            if self.root.static:
                stop = self.root.count(self._located + self._size())
                self.hear(Located(self._located, stop, Inputs()))
            else:
                wanted += 1
        if not self.root.static and (wanted or (self._end and self.received > self._told_floor)):
            requests.append(Ask(wanted, self._size(), self.received))
            self._told_floor = self.received
        return requests + self._runs()

    def _runs(self) -> list[Request]:
        runs: list[Request] = []
        while self._queued and self.pool.has_room:
            runs.append(self._run(heapq.heappop(self._queued)))
        return runs

    @property
    def _slots(self) -> int:
        return min(self.pool.slots, max(2 * self.pool.slots // self._ranks, _LEAST_SHARE))

    @property
    def _underway(self) -> int:
        return self._asked + self._relocating + len(self._queued) + len(self._running)

    def _size(self) -> int:
        left = self.root.length - self._located if self.root.length >= 0 else sys.maxsize
        return tapered(self._sizer.size, left, self._slots, self.root.grain)

    def _has_room(self) -> bool:
        underway = self._underway
        if self._window is None:
            return self._waiting and not underway and not self._ready
        nbytes = self._ready_bytes + (underway + 1) * self._sizer.task_bytes
        blocks, elements = underway + len(self._ready), self._located - self.position
        return underway < 2 * self._slots and self._window.has_room(
            self._slots, blocks, elements, nbytes, self._waiting
        )

    def _run(self, span: _Range) -> Run:
        task = Task(
            next(self._ids), self._graph, self._pass_id, span.start, span.stop, span.inputs,
            origins=self._origins,
        )  # fmt: skip
        # Many ranks would all crowd the one worker that holds their step.
        worker = self.pool.choose(span.inputs if self._slots == self.pool.slots else None)
        self.pool.started(worker)
        self._running[task.id] = worker, span
        return Run(worker, task)

    def _ended(self, task: int) -> _Range | None:
        if task not in self._running:
            return None
        worker, span = self._running.pop(task)
        self.pool.ended(worker)
        return span

    def _retry(self, span: _Range) -> None:
        if self.root.static:
            heapq.heappush(self._queued, span)
        else:
            self._retries.append(Relocate(span.start, span.stop))

    def stop_at(self, stop: Ended) -> None:
        """Unlike an end that a job found, this outlasts the job."""
        self._stop = stop
        self._end_at(stop)

    def _end_at(self, end: Ended) -> None:
        if self._end is None or end.position < self._end.position:
            self._end = end
