"""A simulated worker. It runs real tasks, and keeps their blocks as bytes."""

import math
import random
from collections.abc import Mapping
from dataclasses import replace

from feedline_core.arrays import Array
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.blocks.failure import Failure
from feedline_core.errors import ServiceError
from feedline_core.ops.kinds import Site
from feedline_core.run.local import LocalEngine
from feedline_core.run.runner import Runner
from feedline_core.schedule.messages import Cause, Done, Failed, Free, Task, Worker
from feedline_core.schedule.sizing import TASK_SECONDS


def failed(task: Task, cause: Cause) -> Failed:
    return Failed(task.id, cause, Failure.of_stream(ServiceError(cause.name)))


class SimulatedWorker:
    def __init__(self, worker: Worker, rng: random.Random) -> None:
        self.worker = worker
        self.queue: list[Task] = []
        self.chunks: dict[int, tuple[int, Array]] = {}  # With its ledger.
        self._rng = rng
        self.executors = [self._new_executor() for _ in range(worker.slots)]

    def _new_executor(self) -> Runner:
        # A turn either parks after each element or never does, so the real clock has no say.
        return Runner(LocalEngine(), may_replay=True, seconds=self._rng.choice([0, math.inf]))

    def crash_executor(self) -> None:
        self.executors[self._rng.randrange(len(self.executors))] = self._new_executor()

    def free(self, free: Free) -> list[Task]:
        """Returns the queued tasks that it cancels."""
        for id_, (ledger, _) in list(self.chunks.items()):
            if id_ in free.chunks or ledger in free.ledgers:
                del self.chunks[id_]
        for executor in self.executors:
            executor.forget(free.ledgers)
        cancelled = [task for task in self.queue if task.ledger in free.ledgers]
        self.queue = [task for task in self.queue if task.ledger not in free.ledgers]
        return cancelled

    def run_one(
        self, graphs: Mapping[str, Site], peers: Mapping[int, SimulatedWorker]
    ) -> tuple[Task, Done | Failed, Array | None]:
        """Any of the tasks that its executors would be running may be the first to end."""
        task = self.queue.pop(self._rng.randrange(min(len(self.queue), self.worker.slots)))
        try:
            lent = {
                id_: peers[holder.worker.incarnation].chunks[id_][1].copy()
                for holder in task.inputs.holders
                for id_ in holder.chunks
            }
        except KeyError:
            return task, failed(task, Cause.UNREACHABLE), None
        holders = [each for each in self.executors if (task.ledger, task.lane) in each.parked]
        executor = holders[0] if holders else self._rng.choice(self.executors)
        result = executor.run(graphs[task.graph], task, lambda id_: decode(lent[id_], pickles=True))
        if isinstance(result, Failed):
            return task, result, None
        data = Encoding(result[0], gaps=bool(task.ledger)).to_array()
        for array in lent.values():
            array[:] = 0xAB  # Whatever kept a view of its inputs is found out.
        if task.ledger and result[1].rows:
            self.chunks[task.id] = task.ledger, data
        seconds = TASK_SECONDS * self._rng.choice([0.01, 0.3, 1, 3])
        return task, replace(result[1], seconds=seconds, nbytes=len(data)), data
