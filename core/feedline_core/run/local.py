"""In-process iteration: the same reader, scheduler and runner, with one executor and no network."""

import itertools
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from feedline_core import notes, planner
from feedline_core.blocks.block import Block
from feedline_core.graph import Node
from feedline_core.ops.kinds import Site
from feedline_core.places import Start
from feedline_core.resources import default_memory
from feedline_core.run.runner import Runner
from feedline_core.run.store import LocalStore
from feedline_core.schedule.job import Job
from feedline_core.schedule.ledger import Broken, Pending
from feedline_core.schedule.messages import Ask, Ended, Failed, Free, Relocate, Run, Tell, Worker
from feedline_core.schedule.reader import Reader
from feedline_core.schedule.scheduler import Instruction, Scheduler
from feedline_core.schedule.scope import Scope
from feedline_core.schedule.seats import ReaderSeat
from feedline_core.schedule.sizing import Sizer

# With no memory for read-ahead, only the task that the consumer waits for is admitted.
_THIS_PROCESS = Worker(incarnation=1, slots=1, memory=0)
_READER = 1


class LocalEngine:
    def plan(self, graph: Node) -> Node:
        return planner.plan(graph)

    def read(
        self, root: Node, pass_id: int, start: Start, *, plain: bool = True,
        sizer: Sizer | None = None,
    ) -> Generator[Block]:  # fmt: skip
        runner = Runner(self, may_replay=False, plain=plain)
        run = _LocalRun(Site(root, []), pass_id, start, runner, sizer, traced=plain)
        try:
            while isinstance(found := run.next(), Block):
                yield found
        finally:
            run.close()
        if found.failure:
            raise found.failure.to_error()

    def query_scope[T](
        self, root: Node, pass_id: int, start: Start, query: Callable[[Scope], T]
    ) -> T:
        """Returns `query(scope)` for the plan's scope at the anchored element.

        It runs the tasks that `query` waits for, and calls `query` again after each wait.
        """
        start = replace(start, position=start.anchored)
        run = _LocalRun(Site(root, []), pass_id, start, Runner(self, may_replay=False), None, False)
        with closing(run):
            scope = run.scope(pass_id)
            while True:
                try:
                    return query(scope)
                except Pending as pending:
                    run.wait_for(pending, floor=start.position)
                except Broken as broken:
                    raise broken.failure.to_error() from None


class _LocalRun:
    def __init__(
        self, root: Site, pass_id: int, start: Start, runner: Runner, sizer: Sizer | None,
        traced: bool,
    ) -> None:  # fmt: skip
        self._root = root
        self._runner = runner
        self._store = LocalStore(default_memory())
        self._reader = Reader("", root, pass_id, start, itertools.count(), None, sizer=sizer)
        self._reader.pool.add(_THIS_PROCESS)
        self._scheduler = Scheduler()
        self._todo: deque[Instruction | Ask | Relocate] = deque()
        if not root.static:
            self._scheduler.worker_joined(_THIS_PROCESS)
            seat = ReaderSeat(root, start.position, traced)
            self._scheduler.open(_READER, seat, "", root, pass_id, start)

    def next(self) -> Block | Ended:
        while (found := self._reader.pop()) is None:
            self._todo += self._reader.requests()
            if self._todo or not self._root.static:
                self._carry_out(self._todo.popleft())
        notes.report(self._reader.notes.take())
        return found

    def wait_for(self, pending: Pending, *, floor: int) -> None:
        """Runs the tasks that `pending` depends on, and reads no element."""
        (job,) = self._scheduler.jobs.values()
        changes_before = job.changes
        pending.demand()
        self._todo += self._scheduler.hear(_READER, Ask(blocks=0, size=1, floor=floor))
        assert self._todo or job.changes != changes_before, "No task can resolve the count."
        while self._todo:
            self._carry_out(self._todo.popleft())

    def _carry_out(self, instruction: Instruction | Ask | Relocate) -> None:
        if isinstance(instruction, Ask | Relocate):
            self._todo += self._scheduler.hear(_READER, instruction)
        elif isinstance(instruction, Tell):
            self._reader.hear(instruction.message)
        elif isinstance(instruction, Free):
            self._store.free(instruction.chunks, instruction.ledgers)
            self._runner.forget(instruction.ledgers)
        elif isinstance(instruction, Run):
            self._run(instruction)

    def _run(self, run: Run) -> None:
        task = run.task
        result = self._runner.run(self._root, task, self._store.get)
        if isinstance(result, Failed):
            if task.ledger:
                self._todo += self._scheduler.task_ended(run.worker, result)
            else:
                self._reader.task_failed(result)
            return
        block, done = result
        if not task.ledger:
            self._reader.task_done(done, block)
            return
        if done.rows:
            self._store.put(task.id, task.ledger, block, done.nbytes)
        self._todo += self._scheduler.task_ended(run.worker, done)

    def scope(self, pass_id: int) -> Scope:
        jobs = list(self._scheduler.jobs.values())
        return (jobs[0] if jobs else Job(0, "", self._root, pass_id, Start(), self._scheduler)).root

    def close(self) -> None:
        self._runner.forget()
        self._store.close()
