"""Counts what a worker does, task by task, for its heartbeats and its metrics."""

import mmap
import os
import time
from collections.abc import Iterable
from pathlib import Path

from feedline_core.schedule.messages import Done, Failed, Task
from feedline_wire.status import Heartbeat, Memory, Output
from feedline_worker.store import Store

_STAT_BLOCK_BYTES = 512


class Meter:
    def __init__(self, executors: int) -> None:
        self.open_tasks = self.failed_tasks = 0
        self.total = Output()
        self._executors = executors
        self._outputs: dict[str, Output] = {}  # Since the last heartbeat, by graph.
        self._busy_seconds = self._busy_at_beat = 0.0
        self._counted_at = self._beat_at = time.monotonic()

    def busy_seconds(self) -> float:
        """Open tasks count too, or a slow function would look like an idle worker."""
        now = time.monotonic()
        self._busy_seconds += min(self.open_tasks, self._executors) * (now - self._counted_at)
        self._counted_at = now
        return self._busy_seconds

    def began(self) -> None:
        self.busy_seconds()
        self.open_tasks += 1

    def ended(self) -> None:
        self.busy_seconds()
        self.open_tasks -= 1

    def count(self, task: Task, result: Done | Failed) -> None:
        if isinstance(result, Failed):
            self.failed_tasks += 1
            return
        for output in (self.total, self._outputs.setdefault(task.graph, Output(task.graph))):
            output.tasks += 1
            output.seconds += result.seconds
            if not task.ledger:
                output.elements += result.rows
                output.nbytes += result.nbytes

    def beat(self, memory: Memory) -> Heartbeat:
        busy, outputs = self.busy_seconds(), list(self._outputs.values())
        beat = Heartbeat(
            self._counted_at - self._beat_at, busy - self._busy_at_beat, memory, outputs
        )
        self._beat_at, self._busy_at_beat, self._outputs = self._counted_at, busy, {}
        return beat


def memory_of(store: Store, executors: Iterable[int]) -> Memory:
    """The store's files are sparse, so the kernel knows best how full they are."""
    shared, spilled = (os.fstat(each.fd).st_blocks for each in (store.arena, store.spill))
    private = sum(map(_private_bytes, (os.getpid(), *executors)))
    return Memory(private, shared * _STAT_BLOCK_BYTES, spilled * _STAT_BLOCK_BYTES)


def _private_bytes(pid: int) -> int:
    try:
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    except OSError, ValueError:  # It has just exited, or this is not Linux.
        return 0
    return (resident - shared) * mmap.PAGESIZE
