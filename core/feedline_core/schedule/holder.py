"""A holder of a shared cursor: claims one position at a time, and fetches it from any worker.

It is pure, like the reader. A claim that may not have been answered is made again under its number,
and gets the same position.
"""

from collections.abc import Iterator

import numpy as np

from feedline_core.blocks.block import Block
from feedline_core.notes import Notes
from feedline_core.schedule.attempts import Attempts
from feedline_core.schedule.messages import Claim, Done, Ended, Failed, Fetched, Granted, Run, Task
from feedline_core.schedule.pool import Pool


class Holder:
    def __init__(self, id_: int, ids: Iterator[int]) -> None:
        self.id = id_
        self.pool = Pool()
        self.notes = Notes()
        self.position = 0  # After the last element that it was given.
        self._ids = ids
        self._number = 0  # Of the open claim, if there is one.
        self._peek = self._asked = self._fetched = False
        self._attempts = Attempts()
        self._granted: Granted | None = None
        self._running: tuple[int, int] | None = None  # A task, and its worker.
        self._outcome: Block | Ended | None = None
        # The last block fetched, its incarnation and its first position.
        self._cached = Block.empty(), 0, 0

    def claim(self, *, peek: bool = False) -> None:
        """A claim that was interrupted stays open, so that its element is not lost."""
        if not self._number or (self._peek and not peek):
            self._number, self._peek, self._outcome = next(self._ids), peek, None
            self._attempts = Attempts()
            self._ask_again()

    def pop(self, *, peek: bool = False) -> Block | Ended | None:
        """The element, as a block, or the end."""
        outcome = self._outcome
        if outcome is not None and peek == self._peek:
            self._number, self._outcome = 0, None
        return outcome

    def requests(self) -> list[Run | Claim | Fetched]:
        requests: list[Run | Claim | Fetched] = [Fetched(self.id)] if self._fetched else []
        self._fetched, granted = False, self._granted
        if self._number and not self._asked and self._outcome is None:
            self._asked = True
            block, incarnation, first = self._cached
            cached = first + len(block)
            requests.append(Claim(self.id, self._number, incarnation, cached, self._peek))
        elif granted and granted.located and not self._running and self.pool.has_room:
            at = granted.located
            task = Task(
                next(self._ids), granted.graph, granted.pass_id, at.start, at.stop, at.inputs
            )
            self.pool.started(worker := self.pool.choose(at.inputs))
            self._running = task.id, worker
            requests.append(Run(worker, task))
        return requests

    def hear(self, granted: Granted) -> None:
        if granted.number != self._number or self._granted or self._outcome is not None:
            return
        if answer := granted.ended or granted.located:
            self.notes.add(answer.notes)
        if granted.ended:
            self._outcome = granted.ended
        elif granted.located:
            self._granted = granted
        else:
            self._give(granted.position)

    def _give(self, position: int) -> None:
        block, _, first = self._cached
        if len(block) == 1 and not self._peek:  # A large element is handed over with no copy.
            self._outcome, self._cached = block, (Block.empty(), 0, 0)
        else:
            self._outcome = block.take(np.array([position - first]))
        self.position = position + (not self._peek)

    def task_done(self, done: Done, block: Block) -> None:
        if self._running and self._running[0] == done.task and (granted := self._granted):
            self._end_task()
            self._cached, self._fetched = (block, granted.incarnation, granted.position), True
            self._give(granted.position)

    def task_failed(self, failed: Failed) -> None:
        if self._running and self._running[0] == failed.task:
            self._ask_again()
            if not self._attempts.may_retry(failed.cause):
                self._outcome, self._fetched = Ended(self.position, failed.failure), True

    def worker_left(self, worker: int) -> None:
        if self._running and self._running[1] == worker:
            self._ask_again()
        self.pool.remove(worker)

    def scheduler_lost(self) -> None:
        self._fetched = not self._number
        self._ask_again()

    def _ask_again(self) -> None:
        self._asked = False
        self._end_task()

    def _end_task(self) -> None:
        if self._running:
            self.pool.ended(self._running[1])
        self._running = self._granted = None
